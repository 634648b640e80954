"""Where the imputer finds the search."""

from nearkin._learning.blending import search_blend as search_blend
