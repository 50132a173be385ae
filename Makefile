# Set-up and the experiment grid. `make help` lists the targets. Written for GNU Make 3.81, which macOS has.
# What is finished and what is stale is decided by the scripts, so every grid target simply runs its whole plan.

PYTHON = python3
VENV = .venv
PY = $(VENV)/bin/python
READY = $(VENV)/.installed

# ---- Profiles. Any of these variables can be set on the command line.

PROFILE := $(shell test "$${CUDA_VISIBLE_DEVICES-all}" && nvidia-smi -L 2>/dev/null | grep -q GPU && echo paper || echo cpu)
DATA = data
CORPUS = $(DATA)/omcs.txt
RUNS = runs
CLASSIFIER_comve = FacebookAI/roberta-large
CLASSIFIER_esnli = FacebookAI/roberta-large
GPT2 = openai-community/gpt2

ifeq ($(PROFILE),paper)
  MODEL = facebook/opt-66b
  # Smallest first, and no larger than MODEL. A model that is not on the ladder is taken to be the largest.
  LADDER = $(filter %/opt-125m %/opt-350m,$(MODEL)) $(GPT2)-medium $(GPT2)-large $(filter %/opt-1.3b,$(MODEL)) \
    $(GPT2)-xl $(addprefix facebook/opt-,2.7b 6.7b 13b 30b)
  below = $(if $(filter-out $(MODEL),$(firstword $1)),$(firstword $1) $(call below,$(wordlist 2,99,$1)))
  SIZES = $(call below,$(LADDER)) $(MODEL)
  LIMIT =
  SEEDS = 0 1 2
  CGMH = --preset paper
  TRAIN_comve = --preset paper
  TRAIN_esnli = --preset paper
else ifeq ($(PROFILE),cpu)
  MODEL = $(GPT2)
  SIZES = $(GPT2) $(GPT2)-medium $(GPT2)-large
  LIMIT = 30
  SEEDS = 0
  CGMH = --mlm FacebookAI/roberta-base --lm $(GPT2) --steps 10 --chains 3
  CLASSIFIER_esnli = FacebookAI/roberta-base
  TRAIN_esnli = --limit 600 --batch-size 16
else ifeq ($(PROFILE),smoke)
  DATA = examples
  CORPUS = examples/corpus.txt
  MODEL = distilbert/distilgpt2
  SIZES = distilbert/distilgpt2 $(GPT2)
  LIMIT = 3
  SEEDS = 0
  CGMH = --mlm FacebookAI/roberta-base --lm distilbert/distilgpt2 --steps 4 --chains 2
  CLASSIFIER_comve = sentence-transformers/all-MiniLM-L6-v2
  CLASSIFIER_esnli = sentence-transformers/all-MiniLM-L6-v2
else
  $(error PROFILE must be paper, cpu or smoke)
endif

RUN = $(RUNS)/$(PROFILE)
comma = ,
seeds = $(subst $(comma), ,$(SEEDS))
first_seed = $(firstword $(seeds))
short = $(notdir $(1:%/=%))
ifneq ($(words $(sort $(MODEL) $(SIZES))),$(words $(sort $(call short,$(MODEL) $(SIZES)))))
  $(error two of MODEL and SIZES end in the same name, and would share their output files)
endif

# ---- The grid. A cell is MODEL@TASK@NAME@SEED: a system's explanations, or a source's hints.

# Each system's source of hints, how many of them phase II uses, and its template if that is not the usual one.
system_original = none 0
system_random = random 1
system_bm25 = bm25 5
system_sbert = sbert 5
system_ground-truth = ground-truth 1
system_top1 = five 1
system_cgmh = cgmh 5
system_neon = five 5
system_b = five 5 b
system_c = five 5 c
system_instruction = five 5 instruction
system_top1-filtered = filtered 1
system_neon-filtered = filtered 5
COUNTS = 1 2 3 4 5 6 7 8 9 10
$(foreach n,$(COUNTS),$(eval system_n$(n) = ten $(n)))

UNSEEDED = original bm25 sbert ground-truth
cells = $(foreach m,$1,$(foreach t,$2,$(foreach n,$3, \
  $(foreach s,$(if $(filter $(n),$(UNSEEDED)),$(first_seed),$(or $4,$(seeds))),$(m)@$(t)@$(n)@$(s)))))

CELLS_table3 = $(call cells,$(MODEL),comve esnli,random bm25 sbert original ground-truth top1 cgmh neon)
CELLS_table6 = $(call cells,$(MODEL),comve,n1 n5 top1-filtered neon-filtered,$(first_seed))
CELLS_table7 = $(call cells,$(MODEL),comve,$(addprefix n,$(COUNTS)))
CELLS_table8 = $(call cells,$(MODEL),entailment,original top1 neon)
CELLS_table14 = $(call cells,$(MODEL),comve esnli,original neon b c instruction)
CELLS_sizes = $(call cells,$(SIZES),comve esnli,original ground-truth top1 neon)
CELLS_reproduce = $(CELLS_sizes) $(CELLS_table3) $(CELLS_table6) $(CELLS_table7) $(CELLS_table8) $(CELLS_table14)
SCORED_quality = $(call cells,$(MODEL),comve esnli,scored)
SCORED_reproduce = $(SCORED_quality)

# The parts of the cell $1, and its files.
model = $(word 1,$(subst @, ,$1))
task = $(word 2,$(subst @, ,$1))
name = $(word 3,$(subst @, ,$1))
seed = $(word 4,$(subst @, ,$1))
system = $(word $2,$(system_$(name)))
cell_file = $(RUN)/$(call short,$(model))/$(task)/$(name).seed$(seed).jsonl
hints_file = $(RUN)/hints/$(call short,$(model))/$(task)/$(name).seed$(seed).jsonl
test_rows = $(DATA)/$(if $(filter entailment,$(task)),esnli/test_entailment,$(task)/test).jsonl $(addprefix --limit ,$(LIMIT))
train_rows = $(DATA)/$(task)/train.jsonl
classifier = $(RUN)/classifiers/$1
engine = --model $(model) $(or $(if $(filter $(MODEL),$(model)),$(addprefix --server ,$(SERVER))),$(addprefix --quantize ,$(QUANTIZE)))

# The hints that the cell $1 is made from. Those that need no language model are shared by all models.
MODEL_FREE = random bm25 sbert ground-truth cgmh
from = $(if $(filter $2,$(MODEL_FREE)),any,$(model))@$(or $3,$(task))@$2@$(seed)
hints_of = $(filter-out %@none@$(seed),$(call from,$1,$(call system,$1,1)))
parent_of = $(strip $(if $(filter entailment,$(task)),$(call from,$1,five,esnli), \
  $(if $(filter filtered,$(name)),$(call from,$1,ten),$(if $(filter scored,$(name)),$(call from,$1,five)))))
parent_file = $(call hints_file,$(parent_of))

# The command for the cell $1.
phase1 = phase1_generate.py $(test_rows) --preset paper $(engine) --demos $(train_rows) --seed $(seed) \
  -n $(if $(filter ten,$(name)),10,5) -o $(hints_file)
cgmh = cgmh.py $(test_rows) $(CGMH) --seed $(seed) -o $(hints_file)
baseline = baselines.py $(test_rows) --method $(name) --seed $(seed) --index $(RUNS)/index \
  --corpus $(if $(filter random,$(name)),$(train_rows),$(CORPUS)) -o $(hints_file)
borrow = baselines.py $(test_rows) --method same-premise --corpus $(parent_file) -o $(hints_file)
train = finetune_classifier.py train $(DATA)/$1/train.jsonl --dev $(DATA)/$1/dev.jsonl --model $(CLASSIFIER_$1) \
  $(TRAIN_$1) -o $(classifier)
classify = finetune_classifier.py $(if $(filter scored,$(name)),score,filter) $(parent_file) \
  --classifier $(call classifier,$(task)) -o $(hints_file)
template = $(or $(call system,$1,3),$(if $(filter entailment,$(task)),$(if $(hints_of),neon,original)))
phase2 = phase2_explain.py $(if $(hints_of),$(call hints_file,$(hints_of)),$(test_rows)) --preset paper $(engine) \
  -n $(call system,$1,2) $(if $(template),--template prompts/paper/$(task)_$(template).txt) -o $(cell_file)

# The plan of the target $@, stage by stage. Sorting puts each model's commands together.
having = $(sort $(foreach c,$2,$(if $(filter $1,$(subst @, ,$(c))),$(c))))
direct_hints = $(foreach c,$(CELLS_$@),$(call hints_of,$(c))) $(SCORED_$@)
all_hints = $(direct_hints) $(foreach c,$(direct_hints),$(call parent_of,$(c)))
borrowed = $(call having,entailment,$(all_hints))
classified = $(call having,scored filtered,$(all_hints))
define newline


endef
plan = $(foreach c,$2,@echo '$(strip $(call $1,$(c)))' >> $(RUN)/$@.plan$(newline))

GRID = reproduce table3 quality table6 table7 table8 table14 sizes
.PHONY: help demo explain test lint data bench gpu-check serve $(GRID)
.NOTPARALLEL:

help: ## list these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1@\2/p' Makefile | awk -F@ '{printf "  %-11s%s\n", $$1, $$2}'

reproduce: ## every table and figure; PROFILE=paper|cpu|smoke, MODEL=, LIMIT=, SEEDS=, SOURCE=, SERVER=, QUANTIZE=
table3: ## Neon and its baselines
quality: ## the share of instantiations that the classifier judges correct (Section 4.1)
table6: ## before and after filtering
table7: ## from 1 to 10 instantiations
table8: ## explaining correct statements
table14: ## other templates, with Figure 3
sizes: ## Figures 2 and 4
$(GRID): $(READY) $(if $(filter data,$(DATA)),$(if $(SOURCE),data,data/omcs.txt))
	@echo 'Profile $(PROFILE): $(MODEL), $(or $(LIMIT),all) rows, seeds $(seeds)'
	@mkdir -p $(RUN) && : > $(RUN)/$@.plan
	$(call plan,phase1,$(filter-out $(borrowed),$(call having,five ten,$(all_hints))))
	$(call plan,cgmh,$(call having,cgmh,$(all_hints)))
	$(call plan,baseline,$(call having,random bm25 sbert ground-truth,$(all_hints)))
	$(call plan,borrow,$(borrowed))
	$(call plan,train,$(sort $(foreach c,$(classified),$(call task,$(c)))))
	$(call plan,classify,$(classified))
	$(call plan,phase2,$(sort $(CELLS_$@)))
	@echo report.py $(foreach c,$(CELLS_$@),$(call cell_file,$(c))) -o $(RUN)/$@ --scores $(RUN)/scores \
	  --sizes $(call short,$(SIZES)) $(if $(filter-out sizes,$@),--main $(call short,$(MODEL))) \
	  --scored $(foreach c,$(SCORED_$@),$(call hints_file,$(c))) >> $(RUN)/$@.plan
	@$(PY) run_jobs.py $(RUN)/$@.plan

# ---- Everything else.

$(READY): requirements.txt
	$(PYTHON) -m venv $(VENV)
	$(PY) -m pip install --quiet -r requirements.txt
	@touch $@

# The statement reaches the script through the environment, so that neither Make nor the shell reads it.
unexport TEXT PREMISE
MAKEOVERRIDES =
export NEON_TEXT := $(value TEXT)
export NEON_PREMISE := $(value PREMISE)
own_model = $(if $(filter command line,$(origin MODEL)),--model '$(MODEL)') $(addprefix --server ,$(SERVER)) \
  $(addprefix --quantize ,$(QUANTIZE))

demo: $(READY) ## explain the bundled examples
	@$(PY) phase1_generate.py examples/demo.jsonl $(own_model) | $(PY) phase2_explain.py --readable $(own_model)

explain: $(READY) ## explain TEXT='...', with an optional PREMISE='...'
	@$(PY) phase1_generate.py --text="$$NEON_TEXT" --premise="$$NEON_PREMISE" $(own_model) \
	  | $(PY) phase2_explain.py --readable $(own_model)

test: $(READY) ## run the tests
	$(PY) -m pytest

lint: $(READY) ## run ruff and mypy
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy

data: ## download and prepare the data sets, or read them from SOURCE=FOLDER
data data/omcs.txt: | $(READY)
	$(PY) prepare_data.py $(if $(SOURCE),--source '$(SOURCE)')

bench: $(READY) data/omcs.txt ## time each stage beside its peers; GGUF=FILE for llama-server; STAGES=commands times every script
	$(PY) -m pip install --quiet -r benchmarks/requirements.txt
	$(PY) -m benchmarks $(STAGES) $(addprefix --gguf ,$(GGUF))

gpu-check: $(READY) ## test and time the CUDA path on a random OPT; downloads no model
	$(PY) -m benchmarks.gpu_check $(GPU_CHECK)

GPUS = 1
NODES = 1
PORT = 8000
serve: ## serve MODEL= with vLLM on GPUS= GPUs of each of NODES= machines; see docs/scale.md
	@command -v vllm > /dev/null || { echo 'vllm is not on PATH: pip install vllm, in an environment of its own' >&2; exit 1; }
	vllm serve '$(MODEL)' --host 127.0.0.1 --port $(PORT) --generation-config vllm --tensor-parallel-size $(GPUS) \
	  $(if $(filter-out 1,$(NODES)),--pipeline-parallel-size $(NODES) --distributed-executor-backend ray)
