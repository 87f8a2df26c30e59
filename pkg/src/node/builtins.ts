// Node's own modules. An `import` would load every lazy part of each, which takes longer than
// compiling the verifier.

export const fs = process.getBuiltinModule("node:fs");
export const util = process.getBuiltinModule("node:util");
export const crypto = () => process.getBuiltinModule("node:crypto");
