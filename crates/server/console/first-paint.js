// Modules run after the first paint, which would flash the wrong theme. This script runs before it.
try {
  document.documentElement.dataset.theme = localStorage.getItem("reach.theme") ?? "system";
} catch {
  // Without storage, the system's theme holds.
}
