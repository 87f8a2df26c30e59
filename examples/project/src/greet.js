export function greet(name) {
  // TODO: greet in other languages.
  return `Hello, ${name}!`;
}
