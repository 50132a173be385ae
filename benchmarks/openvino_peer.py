"""OpenVINO GenAI as a program of its own, since it has no build for Python 3.15 and so runs in another environment.

Its argument is the folder of the weights. It answers each line of JSON, which lists prompts with their settings, with
a line that lists their texts.
"""

import json
import sys

import openvino_genai as genai

FASTEST = {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 128}  # 8-bit inputs


def main(folder: str) -> None:
    scheduler = genai.SchedulerConfig()
    scheduler.enable_prefix_caching, scheduler.cache_size, scheduler.max_num_batched_tokens = True, 2, 512
    pipeline = genai.ContinuousBatchingPipeline(folder, scheduler, "CPU", FASTEST)
    for line in sys.stdin:
        asked = json.loads(line)
        common = {"stop_token_ids": set(asked["ends"]), "apply_chat_template": False}
        configs = [genai.GenerationConfig(**common, **own) for own in asked["settings"]]
        results = pipeline.generate(asked["prompts"], configs)
        print(json.dumps([result.m_generation_ids for result in results]), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
