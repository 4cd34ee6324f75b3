//! Words from those who do not direct a task. The model reads them with a call that it makes anyway, so
//! they wake nothing, hold up no report and cost no call.

use serde::{Deserialize, Serialize};

/// Between two messages from members.
const MOST: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Bystanders {
    unshown: Vec<String>,
    count: usize,
}

impl Bystanders {
    /// False if there have been too many.
    pub fn keep(&mut self, text: &str) -> bool {
        self.count = self.count.saturating_add(1);
        if self.count <= MOST {
            self.unshown.push(text.into());
        } else if self.count == MOST + 1 {
            self.unshown.push(
                "[Further messages from bystanders are left out. `recall` the thread for them.]".into(),
            );
        }
        self.count <= MOST
    }

    /// Compaction keeps what starts with a bracket longest, so this does not.
    pub fn take(&mut self) -> Option<String> {
        let unshown = std::mem::take(&mut self.unshown);
        (!unshown.is_empty()).then(|| format!("Meanwhile, from others:\n{}", unshown.join("\n")))
    }
}
