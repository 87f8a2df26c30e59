// Files and whole folders, as they are dropped anywhere on the page or picked in a dialog.

import { type FileRef, refTo } from "./files.js";
import { unique } from "./inputs.js";

/** A file. A folder stands with no file, its path ending in a slash, if it was not looked into. */
export interface Found {
  path: string;
  file: FileRef | "empty" | "skipped" | "unreadable";
}

/** Lists what was given. After a drop it can do so anew; a dialog gives each file only as it was. */
export type Source = () => Promise<Found[]>;

/** They can hold a hundred thousand files. */
const SKIPPED = /^.*?\/(?:node_modules|\.git)\//;
/** The one part of them that is read: a checkout's logs, and the folders on the way to those. */
const LOG_IN_GIT = /\/\.git\/(?:toolstamp\/(?:main(?:@[^/]*)?\/(?:audit\/.*)?)?)?$/;

export function picked(files: File[]): Source {
  const [found, skipped] = [[] as Found[], new Set<string>()];
  for (const file of files) {
    const path = file.webkitRelativePath || file.name;
    const [folder] = SKIPPED.exec(path) ?? [];
    if (folder && !LOG_IN_GIT.test(path)) skipped.add(folder);
    else found.push({ path, file: refTo(file) });
  }
  for (const path of skipped) found.push({ path, file: "skipped" });
  if (files.length === 0) found.push({ path: "The folder/", file: "empty" });
  return async () => withoutLinkedLogs(found);
}

/** `.toolstamp/audit` leads to the log in git's folder, and some browsers follow it. */
function withoutLinkedLogs(found: Found[]): Found[] {
  const links = new Set<string>();
  for (const { path } of found) {
    const [, top, inside] = /^(.*)\/\.git\/toolstamp\/main(?:@([^/]*))?\/audit\//.exec(path) ?? [];
    if (top) links.add(`${top}/${inside ? `${inside.replaceAll("%2F", "/")}/` : ""}.toolstamp/`);
  }
  const linked = /^(.*\/\.toolstamp\/)(?:audit|history|approvals|tokens)(?:\/|$)/;
  return found.filter(({ path }) => !links.has(linked.exec(path)?.[1] ?? ""));
}

export function onDrop(take: (source: Source) => void): void {
  const mark = (isOver: boolean) => document.body.classList.toggle("dragging", isOver);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    mark(true);
  });
  addEventListener("dragleave", () => mark(false));
  addEventListener("drop", (event) => {
    const items = [...(event.dataTransfer?.items ?? [])].filter(({ kind }) => kind === "file");
    if (items.length === 0) return;
    event.preventDefault();
    mark(false);
    const taken = new Set<string>();
    const sources = items.map((item) => dropped(item, taken));
    take(async () => (await Promise.all(sources.map((list) => list()))).flat());
  });
}

/** A dropped file or folder, which can be read afresh at any time. */
type Item = { name: string } & ({ file(): Promise<File> } | { children(): Promise<Item[]> });

function dropped(item: DataTransferItem, taken: Set<string>): Source {
  // All must be asked for before the event ends. On a page opened from disk, Chromium gives entries
  // that cannot be read; only it gives handles.
  const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
  const own = entry?.name ?? file?.name ?? "A file";
  const { getAsFileSystemHandle } = item as {
    getAsFileSystemHandle?(): Promise<FileSystemHandle | null>;
  };
  const handle = entry && getAsFileSystemHandle?.call(item).catch(() => null);
  // Two folders of one name, from different places, must not pass for one.
  const path = entry?.isDirectory ? unique(own, taken) : own;
  return async () => {
    const held = await handle;
    if (!held && !entry?.isDirectory) return [{ path, file: file ? refTo(file) : "unreadable" }];
    const found = await below(held ? ofHandle(held) : ofEntry(entry as FileSystemEntry), path);
    return found.length > 0 ? withoutLinkedLogs(found) : [{ path: `${path}/`, file: "empty" }];
  };
}

async function below(item: Item, path: string): Promise<Found[]> {
  try {
    if ("file" in item) return [{ path, file: refTo(await item.file()) }];
    const isSkipped = SKIPPED.test(`${path}/`);
    if (isSkipped && !LOG_IN_GIT.test(`${path}/`)) return [{ path: `${path}/`, file: "skipped" }];
    const isRead = ({ name }: Item) => !isSkipped || LOG_IN_GIT.test(`${path}/${name}/`);
    const children = (await item.children()).filter(isRead);
    const each = children.map((child) => below(child, `${path}/${child.name}`));
    return (await Promise.all(each)).flat();
  } catch {
    return [{ path, file: "unreadable" }];
  }
}

function ofHandle(handle: FileSystemHandle): Item {
  const { name } = handle;
  if (handle instanceof FileSystemFileHandle) return { name, file: () => handle.getFile() };
  const children = () => Array.fromAsync((handle as FileSystemDirectoryHandle).values(), ofHandle);
  return { name, children };
}

function ofEntry(entry: FileSystemEntry): Item {
  const { name } = entry;
  if (entry.isFile)
    return { name, file: () => new Promise((entry as FileSystemFileEntry).file.bind(entry)) };
  async function children(): Promise<Item[]> {
    const [reader, found] = [(entry as FileSystemDirectoryEntry).createReader(), [] as Item[]];
    // A reader gives its entries a batch at a time.
    for (;;) {
      const batch = await new Promise<FileSystemEntry[]>(reader.readEntries.bind(reader));
      if (batch.length === 0) return found;
      found.push(...batch.map(ofEntry));
    }
  }
  return { name, children };
}
