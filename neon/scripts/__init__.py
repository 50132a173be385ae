"""The scripts as modules: `from neon.scripts import cgmh` works in a clone and in an installed package alike."""

from typing import TYPE_CHECKING

from neon.process import shipped_folder

if TYPE_CHECKING:  # a type checker sees the clone, and does not follow __path__
    import evaluate as evaluate
    import explain as explain
    import phase1_generate as phase1_generate
    import phase2_explain as phase2_explain

__path__ = [str(shipped_folder())]
