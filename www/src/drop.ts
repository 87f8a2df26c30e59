// Takes files and whole folders that are dropped anywhere on the page.

import type { Given } from "./session.js";

export function onDrop(take: (given: Given[]) => void): void {
  const mark = (isOver: boolean) => document.body.classList.toggle("dragging", isOver);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    mark(true);
  });
  addEventListener("dragleave", () => mark(false));
  addEventListener("drop", async (event) => {
    const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
    if (items.length === 0) return;
    event.preventDefault();
    mark(false);
    take((await Promise.all(items.map(contents))).flat());
  });
}

async function contents(item: DataTransferItem): Promise<Given[]> {
  const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
  if (entry?.isDirectory) return (await below(entry)).map((file) => ({ file, inFolder: true }));
  return file ? [{ file, inFolder: false }] : [];
}

async function below(entry: FileSystemEntry): Promise<File[]> {
  if (entry.isFile) {
    return [
      await new Promise<File>((done, fail) => (entry as FileSystemFileEntry).file(done, fail)),
    ];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const found: File[][] = [];
  // A reader gives its entries a batch at a time.
  for (;;) {
    const batch = await new Promise<FileSystemEntry[]>((done, fail) =>
      reader.readEntries(done, fail),
    );
    if (batch.length === 0) return found.flat();
    found.push(...(await Promise.all(batch.map(below))));
  }
}
