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
SMOL = HuggingFaceTB/SmolLM2
ALL_METRICS = --metrics bleu,rouge_l,bertscore,sbert,restated,judge,sound

ifeq ($(PROFILE),paper)
  MODEL = largest-opt
  SIZES = ladder
  LIMIT =
  SEEDS = 0 1 2
  CGMH = --preset paper --mlm FacebookAI/roberta-large --lm $(GPT2)-large
  REPORT = $(ALL_METRICS)
  TRAIN_comve = --preset paper
  TRAIN_esnli = --preset paper
else ifeq ($(PROFILE),cpu)
  MODEL = $(SMOL)-1.7B
  SIZES = $(SMOL)-135M $(SMOL)-360M $(SMOL)-1.7B
  GRID_QUANTIZE = 8bit
  LIMIT = 800
  SEEDS = 0
  CGMH = --mlm FacebookAI/roberta-base --lm $(GPT2) --steps 10 --chains 3
  CLASSIFIER_comve = FacebookAI/roberta-large-mnli
  CLASSIFIER_esnli = FacebookAI/roberta-large-mnli
  TRAIN_esnli = --limit 1000 --epochs 1
  REPORT = $(ALL_METRICS) --slow-rows 200
else ifeq ($(PROFILE),quick)
  MODEL = $(GPT2)
  SIZES = $(GPT2) $(GPT2)-medium $(GPT2)-large
  LIMIT = 30
  SEEDS = 0
  CGMH = --mlm FacebookAI/roberta-base --lm $(GPT2) --steps 10 --chains 3
  CLASSIFIER_esnli = FacebookAI/roberta-base
  TRAIN_comve = --epochs 1 --frozen 0.5 --batch-size 32 --learning-rate 3e-5 --pair-loss 0 --held-out 0
  TRAIN_esnli = $(TRAIN_comve) --limit 600 --batch-size 16
else ifeq ($(PROFILE),smoke)
  DATA = examples
  CORPUS = examples/corpus.txt
  MODEL = distilbert/distilgpt2
  SIZES = distilbert/distilgpt2 $(GPT2)
  LIMIT = 3
  SEEDS = 0
  CGMH = --mlm FacebookAI/roberta-base --lm distilbert/distilgpt2 --steps 3 --chains 1
  REPORT = --slow-rows 1
  CLASSIFIER_comve = sentence-transformers/all-MiniLM-L6-v2
  CLASSIFIER_esnli = sentence-transformers/all-MiniLM-L6-v2
else
  $(error PROFILE must be paper, cpu, quick or smoke)
endif

RUN = $(RUNS)/$(PROFILE)
comma = ,
served = $(addprefix --server ,$(SERVER)) $(addprefix --quantize ,$(QUANTIZE))

# ---- The grid. neon/reporting/grid.py has its table.

GRID = reproduce claims table3 quality table6 table7 table8 table14 sizes
.PHONY: help demo explain compare test test-quick lint data bench gpu-check serve $(GRID)
.NOTPARALLEL:

help: ## list these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1@\2/p' Makefile | awk -F@ '{printf "  %-11s%s\n", $$1, $$2}'

reproduce: ## every table and figure; PROFILE=paper|cpu|quick|smoke, MODEL=, LIMIT=, SEEDS=, SOURCE=, SERVER=, QUANTIZE=
claims: ## only the runs that decide the paper's claims
table3: ## Neon and its baselines
quality: ## the share of instantiations that the classifier judges correct (Section 4.1)
table6: ## before and after filtering
table7: ## from 1 to 10 instantiations
table8: ## explaining correct statements
table14: ## other templates, with Figure 3
sizes: ## Figures 2 and 4
$(GRID): $(READY) $(if $(filter data,$(DATA)),$(if $(SOURCE),data,data/omcs.txt))
	@printf 'Profile $(PROFILE): '
	@$(PY) plan_grid.py $@ -o $(RUN)/$@.plan --model $(MODEL) --sizes $(SIZES) --seeds $(subst $(comma), ,$(SEEDS)) \
	  $(addprefix --limit ,$(LIMIT)) $(addprefix --quantize ,$(GRID_QUANTIZE)) $(served) --data $(DATA) --corpus $(CORPUS) --index $(RUNS)/index --cgmh='$(CGMH)' \
	  --report='$(REPORT)' \
	  --train-comve='--model $(CLASSIFIER_comve) $(TRAIN_comve)' --train-esnli='--model $(CLASSIFIER_esnli) $(TRAIN_esnli)'
	@$(PY) run_jobs.py $(RUN)/$@.plan

# ---- Everything else.

$(READY): requirements.txt
	$(PYTHON) -m venv $(VENV)
	@$(PY) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { \
	  echo "Neon needs Python 3.15, and $(VENV) has $$($(PY) -V): delete it, and add PYTHON=python3.15 to make" >&2; exit 1; }
	$(PY) -m pip install --quiet -r requirements.txt
	@touch $@

# Texts and file names reach the scripts through the environment, so that neither Make nor the shell reads them.
unexport TEXT PREMISE A B
MAKEOVERRIDES =
export NEON_TEXT := $(value TEXT)
export NEON_PREMISE := $(value PREMISE)
export NEON_A := $(value A)
export NEON_B := $(value B)
own_model = $(if $(filter command line,$(origin MODEL)),--model '$(MODEL)') $(served)

demo: $(READY) ## explain the bundled examples
	@$(PY) explain.py examples/demo.jsonl --readable $(own_model)

explain: $(READY) ## explain TEXT='...', with an optional PREMISE='...'
	@$(PY) explain.py --text="$$NEON_TEXT" --premise="$$NEON_PREMISE" --readable $(own_model)

compare: $(READY) ## show how the rows of B=FILE differ from those of A=FILE, here and on a page; METRICS= picks scores
	@test -n "$$NEON_A" -a -n "$$NEON_B" || { echo 'give two files: make compare A=before.jsonl B=after.jsonl' >&2; exit 1; }
	@$(PY) report.py --diff -o $(RUNS)/compare $(addprefix --metrics ,$(METRICS)) -- "$$NEON_A" "$$NEON_B"

# Two workers of one thread each, since most of a test's time goes to imports.
PYTEST = OMP_NUM_THREADS=1 $(PY) -m pytest -n 2 --dist worksteal

test: $(READY) ## run the tests
	$(PYTEST)

test-quick: $(READY) ## run the tests that need no network and start no other process with torch
	HF_HUB_OFFLINE=1 $(PYTEST) -m 'not downloads and not slow'

lint: $(READY) ## run ruff and mypy
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy

data: ## download and prepare the data sets, or read them from SOURCE=FOLDER
data data/omcs.txt: | $(READY)
	$(PY) prepare_data.py $(if $(SOURCE),--source '$(SOURCE)')

# OpenVINO GenAI has no build for Python 3.15, so it gets an environment of its own.
PEER_PYTHON = python3.14
PEER = $(VENV)/openvino
bench: $(READY) data/omcs.txt $(if $(OPENVINO),$(PEER)/.installed) ## time each stage beside its peers; GGUF=FILE and OPENVINO=FOLDER are their weights; STAGES= picks
	$(PY) -m benchmarks $(STAGES) $(addprefix --gguf ,$(GGUF)) $(addprefix --openvino ,$(OPENVINO)) \
	  --openvino-python $(PEER)/bin/python $(BENCH)

$(PEER)/.installed: benchmarks/requirements.txt | $(READY)
	$(PEER_PYTHON) -m venv $(PEER)
	$(PEER)/bin/python -m pip install --quiet -r benchmarks/requirements.txt
	@touch $@

gpu-check: $(READY) ## test and time the CUDA path on a random OPT; downloads no model
	$(PY) -m benchmarks.gpu_check $(GPU_CHECK)

GPUS = 1
NODES = 1
PORT = 8000
serve: ## serve MODEL= with vLLM on GPUS= GPUs of each of NODES= machines; see docs/scale.md
	@command -v vllm > /dev/null || { echo 'vllm is not on PATH: pip install vllm, in an environment of its own' >&2; exit 1; }
	vllm serve '$(MODEL)' --host 127.0.0.1 --port $(PORT) --generation-config vllm --tensor-parallel-size $(GPUS) \
	  $(if $(filter-out 1,$(NODES)),--pipeline-parallel-size $(NODES) --distributed-executor-backend ray)
