//! Cuts a stream into lines, holding at most one of them.

pub(super) use crate::documents::record::MAX_LINE;

/// One line, without its ending.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Line<'a> {
    /// A line that a line break ended.
    Whole(&'a [u8]),
    /// What follows the last line break.
    Unended(&'a [u8]),
    /// A line of over 12 MiB. Its content is dropped.
    TooLong,
}

impl<'a> Line<'a> {
    /// Its content, which a line that is too long has lost.
    pub fn text(self) -> &'a [u8] {
        match self {
            Self::Whole(text) | Self::Unended(text) => text,
            Self::TooLong => &[],
        }
    }
}

/// Takes a file in chunks of any size. A byte-order mark and CRLF endings make no difference.
#[derive(Debug, Default)]
pub struct Lines {
    pending: Vec<u8>,
    too_long: bool,
    past_first: bool,
}

impl Lines {
    /// Passes on each line that this chunk completes.
    pub fn feed<E>(
        &mut self,
        mut chunk: &[u8],
        mut each: impl FnMut(Line<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let (line, rest) = chunk.split_at(end);
            if self.past_first && self.pending.is_empty() && !self.too_long && end <= MAX_LINE {
                each(Line::Whole(line.strip_suffix(b"\r").unwrap_or(line)))?;
            } else {
                self.hold(line);
                each(self.held().map_or(Line::TooLong, Line::Whole))?;
            }
            self.pending.clear();
            (self.too_long, self.past_first) = (false, true);
            chunk = rest.get(1..).unwrap_or_default();
        }
        self.hold(chunk);
        Ok(())
    }

    /// What is left at the end of the file.
    pub fn rest(&self) -> Option<Line<'_>> {
        Some(self.held().map_or(Line::TooLong, Line::Unended))
            .filter(|line| *line != Line::Unended(b""))
    }

    fn hold(&mut self, bytes: &[u8]) {
        self.too_long |= self.pending.len() + bytes.len() > MAX_LINE;
        if self.too_long {
            self.pending = Vec::new();
        } else {
            self.pending.extend_from_slice(bytes);
        }
    }

    fn held(&self) -> Option<&[u8]> {
        let line = self.pending.strip_suffix(b"\r").unwrap_or(&self.pending);
        let unmarked = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| !self.past_first);
        (!self.too_long).then_some(unmarked.unwrap_or(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(bytes: &[u8], chunk_size: usize) -> Vec<String> {
        let shown = |line: Line<'_>| match line {
            Line::Whole(text) => String::from_utf8_lossy(text).into_owned(),
            Line::Unended(text) => format!("{}…", String::from_utf8_lossy(text)),
            Line::TooLong => "too long".into(),
        };
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        for chunk in bytes.chunks(chunk_size) {
            let keep = |line: Line<'_>| {
                found.push(shown(line));
                Ok::<_, ()>(())
            };
            lines.feed(chunk, keep).unwrap();
            assert!(lines.pending.len() <= MAX_LINE);
        }
        found.extend(lines.rest().map(shown));
        found
    }

    #[test]
    fn the_size_of_the_chunks_makes_no_difference() {
        let text = "\u{feff}one\r\n\n\u{feff}two\nthr";
        for size in 1..=text.len() {
            assert_eq!(cut(text.as_bytes(), size), ["one", "", "\u{feff}two", "thr…"]);
        }
    }

    #[test]
    fn a_line_over_the_limit_is_dropped_and_the_next_is_read() {
        let text = [vec![b'x'; MAX_LINE + 1], b"\nnext\n".to_vec()].concat();
        assert_eq!(cut(&text, 1 << 20), ["too long", "next"]);
    }
}
