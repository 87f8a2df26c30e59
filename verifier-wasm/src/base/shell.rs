//! Finds the simple commands of a shell's command line, for rules to judge.
//!
//! It reads lists, pipelines, groups, `if`, `for`, `while`, quotes, redirections, here-documents and
//! substitutions. Whatever else it meets is doubt, and never a command left out in silence.

use std::{iter::Peekable, str::Chars};

const MAX_DEPTH: usize = 16;
const MAX_COMMANDS: usize = 1000;
/// How far past a wrapper its command is looked for.
const MAX_WRAPPER_WORDS: usize = 8;

const KEYWORDS: [&str; 12] =
    ["!", "{", "}", "if", "then", "elif", "else", "fi", "while", "until", "do", "done"];
/// These change how the rest of the line is read or run.
const UNREAD: [&str; 5] = ["case", "function", "coproc", "alias", "trap"];
const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
const WRAPPERS: [&str; 11] = [
    "builtin", "command", "env", "exec", "nice", "nohup", "setsid", "sudo", "time", "timeout",
    "xargs",
];
/// Their first argument is data. Another program's may say what it does, as in `git push`.
const PLAIN: [&str; 14] = [
    "[", "[[", "cat", "cd", "echo", "exit", "export", "head", "ls", "mkdir", "printf", "tail",
    "test", "wc",
];

/// Each command, as its words without their quotes, joined by spaces. `None` stands for a command
/// that cannot be known before the line runs.
pub fn simple_commands(line: &str) -> Vec<Option<String>> {
    let mut found = Vec::new();
    read(line, 0, &mut found);
    found
}

fn read(line: &str, depth: usize, found: &mut Vec<Option<String>>) {
    let mut reader = Reader { rest: line.chars().peekable(), found, documents: Vec::new() };
    if reader.list(depth, false).is_none() {
        found.push(None);
    }
}

#[derive(Default)]
struct Word {
    text: String,
    is_quoted: bool,
    /// The shell puts something else in its place.
    expands: bool,
}

/// Each method gives `None` where the line cannot be read further.
struct Reader<'a> {
    rest: Peekable<Chars<'a>>,
    found: &'a mut Vec<Option<String>>,
    /// The closing words of the here-documents that begin on the next line.
    documents: Vec<Word>,
}

impl Reader<'_> {
    fn list(&mut self, depth: usize, is_bracketed: bool) -> Option<()> {
        (depth < MAX_DEPTH).then_some(())?;
        let mut words = Vec::new();
        loop {
            (self.found.len() < MAX_COMMANDS).then_some(())?;
            match self.rest.peek().copied() {
                Some(' ' | '\t') => _ = self.rest.next(),
                Some('#') => while self.rest.next_if(|&c| c != '\n').is_some() {},
                Some('<' | '>') => self.redirection(depth)?,
                Some('&') if self.rest.clone().nth(1) == Some('>') => _ = self.rest.next(),
                end @ (None | Some(';' | '&' | '|' | '\n' | '(' | ')')) => {
                    self.rest.next();
                    self.command(&std::mem::take(&mut words), depth)?;
                    match end {
                        None | Some(')') => return (end.is_some() == is_bracketed).then_some(()),
                        Some('(') => self.list(depth + 1, true)?,
                        Some('\n') => self.here_documents(depth)?,
                        Some(_) => {}
                    }
                }
                Some(_) => {
                    let word = self.word(depth)?;
                    let is_descriptor = matches!(self.rest.peek(), Some('<' | '>'))
                        && word.text.bytes().all(|byte| byte.is_ascii_digit());
                    if word.is_quoted || !(is_descriptor || word.text.is_empty()) {
                        words.push(word);
                    }
                }
            }
        }
    }

    fn redirection(&mut self, depth: usize) -> Option<()> {
        let operator: String =
            std::iter::from_fn(|| self.rest.next_if(|c| matches!(c, '<' | '>'))).collect();
        if self.rest.next_if_eq(&'(').is_some() {
            return self.list(depth + 1, true);
        }
        self.rest.next_if(|c| matches!(c, '&' | '|') || (*c == '-' && operator == "<<"));
        while self.rest.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
        let word = self.word(depth)?;
        self.documents.extend((operator == "<<").then_some(word));
        Some(())
    }

    fn here_documents(&mut self, depth: usize) -> Option<()> {
        for end in std::mem::take(&mut self.documents) {
            let mut body = String::new();
            while self.rest.peek().is_some() {
                let line: String = self.rest.by_ref().take_while(|&c| c != '\n').collect();
                if line.trim_start_matches('\t') == end.text {
                    break;
                }
                body.extend([line.as_str(), "\n"]);
            }
            if !end.is_quoted {
                let (rest, documents) = (body.chars().peekable(), Vec::new());
                let mut inner = Reader { rest, found: self.found, documents };
                inner.quoted(None, &mut Word::default(), depth + 1)?;
            }
        }
        Some(())
    }

    fn word(&mut self, depth: usize) -> Option<Word> {
        let mut word = Word::default();
        while let Some(c) = self.rest.next_if(|&c| !" \t\n;&|<>()".contains(c)) {
            match c {
                '\\' => word.text.extend(self.rest.next().filter(|&c| c != '\n')),
                '\'' => word.text += &self.until('\'')?,
                '"' => self.quoted(Some('"'), &mut word, depth)?,
                '$' if matches!(self.rest.peek(), Some('\'' | '"')) => return None,
                '$' | '`' => self.expansion(c, &mut word, depth)?,
                _ => word.text.push(c),
            }
            word.is_quoted |= matches!(c, '\'' | '"') || (c == '\\' && !word.text.is_empty());
            word.expands |= matches!(c, '*' | '?')
                || (matches!(c, '{' | '[') && self.rest.peek().is_some_and(|c| c.is_alphabetic()));
        }
        Some(word)
    }

    /// Text in double quotes, or with no `end`, a here-document.
    fn quoted(&mut self, end: Option<char>, word: &mut Word, depth: usize) -> Option<()> {
        loop {
            match self.rest.next() {
                next if next == end => return Some(()),
                Some('\\') => match self.rest.next_if(|&c| "$`\"\\\n".contains(c)) {
                    Some('\n') => {}
                    escaped => word.text.push(escaped.unwrap_or('\\')),
                },
                Some(sign @ ('$' | '`')) => self.expansion(sign, word, depth)?,
                next => word.text.push(next?),
            }
        }
    }

    fn expansion(&mut self, sign: char, word: &mut Word, depth: usize) -> Option<()> {
        word.expands = true;
        word.text.push('$');
        if sign == '`' {
            let inner = self.until('`').filter(|inner| !inner.contains('\\'))?;
            read(&inner, depth + 1, self.found);
            word.text += "(...)";
        } else if self.rest.next_if_eq(&'(').is_some() {
            self.list(depth + 1, true)?;
            word.text += "(...)";
        } else if self.rest.next_if_eq(&'{').is_some() {
            let inner =
                self.until('}').filter(|inner| !inner.contains(['(', '`', '{', '\'', '"']))?;
            word.text.extend(["{", inner.as_str(), "}"]);
        }
        Some(())
    }

    fn until(&mut self, end: char) -> Option<String> {
        let text = std::iter::from_fn(|| self.rest.next_if(|&c| c != end)).collect();
        self.rest.next().map(|_| text)
    }

    fn command(&mut self, words: &[Word], depth: usize) -> Option<()> {
        let is_prefix = |word: &&Word| KEYWORDS.contains(&&*word.text) || is_assignment(&word.text);
        let words = words.get(words.iter().take_while(is_prefix).count()..)?;
        let Some(program) = words.first().filter(|first| first.text != "for") else {
            return Some(());
        };
        self.add(words, depth)?;
        if WRAPPERS.contains(&name(program)) {
            for start in 1..words.len().min(MAX_WRAPPER_WORDS) {
                self.add(words.get(start..)?, depth)?;
            }
        }
        Some(())
    }

    fn add(&mut self, words: &[Word], depth: usize) -> Option<()> {
        let (program, arguments) = words.split_first()?;
        let (name, rest) = (name(program), joined(arguments));
        (!UNREAD.contains(&name)).then_some(())?;
        let spelt = |program: &str| Some(format!("{program} {rest}").trim_end().to_owned());
        self.found.push(spelt(&program.text));
        self.found.extend((name != program.text).then(|| spelt(name)));

        let is_open = !PLAIN.contains(&name) && arguments.first().is_some_and(|word| word.expands);
        let mut is_in_doubt = program.expands || is_open;
        if name == "eval" {
            is_in_doubt |= arguments.iter().any(|word| word.expands);
            read(&rest, depth + 1, self.found);
        } else if SHELLS.contains(&name) {
            let is_option = |word: &&Word| word.text.starts_with('-');
            let is_inline = |word: &Word| is_option(&word) && word.text.ends_with('c');
            match arguments.iter().skip_while(|word| !is_inline(word)).nth(1) {
                Some(script) if script.expands => is_in_doubt = true,
                Some(script) => read(&script.text, depth + 1, self.found),
                // With no file to run, it reads its commands from its input.
                None => is_in_doubt |= arguments.iter().all(|word| is_option(&word)),
            }
        }
        self.found.extend(is_in_doubt.then_some(None));
        Some(())
    }
}

fn name(program: &Word) -> &str {
    program.text.rsplit('/').next().unwrap_or_default()
}

fn joined(words: &[Word]) -> String {
    words.iter().map(|word| &*word.text).collect::<Vec<_>>().join(" ")
}

fn is_assignment(word: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "_+".contains(c));
    word.split_once('=').is_some_and(|(name, _)| !name.is_empty() && is_name(name))
}
