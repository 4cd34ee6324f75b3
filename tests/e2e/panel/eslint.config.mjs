import js from "@eslint/js";

const inTests = ["Buffer", "URL", "console", "fetch", "process"];
const inPages = ["document", "getComputedStyle", "innerWidth", "scrollTo", "scrollY"];

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "prefer-const": "error", "no-shadow": "error", "no-eval": "error" } },
  // The type checker knows the browser's names.
  { files: ["host/**"], rules: { "no-undef": "off" } },
  { files: ["tests/**"], languageOptions: { globals: Object.fromEntries([...inTests, ...inPages].map((name) => [name, "readonly"])) } },
];
