//! Text with `{name}` placeholders for top-level arguments.

/// Literal text, and the placeholder that follows each stretch of it.
#[derive(Debug, Clone)]
pub(crate) struct Template(Vec<(String, Option<String>)>);

impl Template {
    /// Braces around anything that `is_argument` turns down stay text, as in an inline script.
    pub(crate) fn parse(text: &str, is_argument: impl Fn(&str) -> bool) -> Self {
        let mut pieces = text.split('{');
        let mut literal = pieces.next().unwrap_or_default().to_owned();
        let mut parts = Vec::new();
        for piece in pieces {
            match piece.split_once('}').filter(|(name, _)| !name.is_empty() && is_argument(name)) {
                Some((name, after)) => {
                    parts.push((std::mem::replace(&mut literal, after.into()), Some(name.into())));
                }
                None => literal.extend(["{", piece]),
            }
        }
        parts.push((literal, None));
        Self(parts)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(_, name)| name.as_deref())
    }

    /// The text before the first placeholder.
    pub(crate) fn prefix(&self) -> &str {
        self.0.first().map_or("", |(literal, _)| literal)
    }

    /// The placeholder's name, if there is just one and nothing follows it.
    pub(crate) fn sole_ending(&self) -> Option<&str> {
        match self.0.as_slice() {
            [(_, name), (after, _)] if after.is_empty() => name.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn fill<E>(
        &self,
        mut value_of: impl FnMut(&str) -> Result<String, E>,
    ) -> Result<String, E> {
        let mut text = String::new();
        for (literal, name) in &self.0 {
            text += literal;
            if let Some(name) = name {
                text += &value_of(name)?;
            }
        }
        Ok(text)
    }
}
