//! What people have typed, by conversation. It is held in memory and nowhere else.

use std::collections::BTreeMap;

use crate::base::vouched::Vouched;

/// For all conversations. Beyond it the stalest is forgotten, which can only cause a question.
const MAX_BYTES: usize = 32 << 20;
/// What a conversation costs beside its text.
const OVERHEAD: usize = 256;

#[derive(Default)]
pub(super) struct Vouching {
    /// Each with the number of its latest addition.
    texts: BTreeMap<String, (u64, Vouched)>,
    by_age: BTreeMap<u64, String>,
    additions: u64,
    bytes: usize,
}

impl Vouching {
    pub(super) fn of(&self, conversation: &str) -> Option<&Vouched> {
        self.texts.get(conversation).map(|(_, vouched)| vouched)
    }

    pub(super) fn add(&mut self, conversation: String, text: &str) -> Result<(), &'static str> {
        let mut vouched = self.forget(&conversation).unwrap_or_default();
        let added = vouched.add(text);
        self.bytes += vouched.bytes() + OVERHEAD;
        while self.bytes > MAX_BYTES
            && let Some((_, stalest)) = self.by_age.pop_first()
        {
            self.forget(&stalest);
        }
        self.additions += 1;
        self.by_age.insert(self.additions, conversation.clone());
        self.texts.insert(conversation, (self.additions, vouched));
        added
    }

    pub(super) fn forget(&mut self, conversation: &str) -> Option<Vouched> {
        let (age, vouched) = self.texts.remove(conversation)?;
        self.by_age.remove(&age);
        self.bytes -= vouched.bytes() + OVERHEAD;
        Some(vouched)
    }
}
