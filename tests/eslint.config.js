import js from "@eslint/js";
import globals from "globals";

// Paths are from the project's root, where .ci/run starts ESLint.
export default [
  js.configs.recommended,
  { ignores: ["crates/**"], languageOptions: { globals: globals.node } },
  { files: ["crates/server/console/**/*.js", "**/console/*.js"], languageOptions: { globals: globals.browser } },
];
