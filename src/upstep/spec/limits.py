"""The largest specs that upstep accepts. Past these it refuses at once."""

MAX_FEATURES = 2_000
MAX_LEVELS = 1_000  # categories, bins or special codes of one feature
MAX_WEIGHTS = 5_000  # over all features
MAX_RULES = 500
MAX_RULE_CHARACTERS = 100_000  # room for a list of all of a feature's categories
MAX_RULE_CASES = 256  # alternatives in one condition, once `and` is multiplied out over `or`
MAX_DOCUMENT_BYTES = 64 * 2**20  # a spec or model file
MAX_SPREAD = 1_000
