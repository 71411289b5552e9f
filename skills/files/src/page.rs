//! One page of a long result.

use tackroom_sdk::OUTPUT_BYTES;

const MOST_LINES: u32 = 500;

pub struct Page {
    text: String,
    first: u32,
    offered: u32,
    full: bool,
}

impl Page {
    pub fn starting_at(first: u32) -> Self {
        Self { text: String::new(), first, offered: 0, full: false }
    }

    /// Offers the next line of the result. Skipped lines are never built.
    pub fn offer(&mut self, line: impl FnOnce() -> String) {
        let shown = self.offered.checked_sub(self.first);
        self.full = shown == Some(MOST_LINES) || self.text.len() > OUTPUT_BYTES;
        if self.full {
            return;
        }
        if shown.is_some() {
            self.text += &line();
            self.text.push('\n');
        }
        self.offered += 1;
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn finish(self, if_empty: &str) -> String {
        match (self.full, self.text.is_empty()) {
            (true, _) => {
                format!(
                    "{}[Cut. Narrow it down, or go on with offset {}.]",
                    self.text, self.offered
                )
            }
            (false, true) => if_empty.into(),
            (false, false) => self.text,
        }
    }
}
