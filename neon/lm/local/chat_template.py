"""Put a prompt into a local model's chat template."""

import functools
import re
from dataclasses import replace

from neon import UserError
from neon.lm.chat import TEMPLATE_SETTINGS, as_messages
from neon.lm.completion import Prompt, common_start
from neon.lm.local import pretrained

TODAY = re.compile(r"strftime_now\([^)]*\)")


class ChatTemplate:
    def __init__(self, name: str) -> None:
        self.tokenizer = pretrained.tokenizer(name)
        if not self.tokenizer.chat_template:
            raise UserError(f"model {name} has no chat template; leave out --chat")
        self.template = TODAY.sub("''", self.tokenizer.get_chat_template())
        marks = [token for token in self.tokenizer.get_added_vocab() if len(token.strip()) > 1]
        self.marks = re.compile("|".join(map(re.escape, marks)) or "(?!)")
        self.shared = functools.cache(self.beginning)

    def as_text(self, text: str) -> str:
        """A zero-width space keeps a user's "<|im_end|>" from becoming that token."""
        return self.marks.sub(lambda mark: f"{mark[0][0]}\u200b{mark[0][1:]}", text)

    def text(self, prompt: Prompt) -> str:
        options = {
            **TEMPLATE_SETTINGS,
            "chat_template": self.template,
            "add_generation_prompt": True,
            "tokenize": False,
        }
        return str(self.tokenizer.apply_chat_template(as_messages(prompt, self.as_text), **options))

    def beginning(self, examples: tuple[str, ...]) -> str:
        return common_start(*(self.text(Prompt("", turns=(*examples, mark))) for mark in "ab"))

    def wrap(self, prompt: Prompt) -> Prompt:
        shared = self.shared(prompt.turns[:-1]) if prompt.shared else ""
        return replace(prompt, text=self.text(prompt), shared=shared, marked=True)
