"""The recipe of the preset `fluent`: the norms of a vision-language model, then the styles."""
