"""A user's own code: which files a name leads to, what they say, and importing exactly that text."""

from hero_flwr.user_code.importing import code_of, forget, imported, module_named, name_of, pinned
from hero_flwr.user_code.sources import Code, syntax_digest

__all__ = ["Code", "code_of", "forget", "imported", "module_named", "name_of", "pinned", "syntax_digest"]
