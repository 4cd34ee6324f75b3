//! A fair queue for the slots in which tasks work.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// Follow-ups go first. Then the requester with the fewest slots does, and then whoever has waited longest.
pub struct Slots {
    capacity: usize,
    /// Task to requester.
    holders: HashMap<String, String>,
    held_by: HashMap<String, usize>,
    lines: HashMap<String, BTreeMap<Place, String>>,
    places: HashMap<String, (String, Place)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    /// False for a task that a person has just written to.
    pub can_wait: bool,
    pub order: u64,
}

impl Slots {
    pub fn new(capacity: usize) -> Self {
        let (holders, held_by, lines, places) = Default::default();
        Self { capacity, holders, held_by, lines, places }
    }

    /// If false, the task is in line, and a later [`Slots::leave`] will name it.
    pub fn take(&mut self, task: &str, requester: &str, place: Place) -> bool {
        self.leave_line(task);
        if self.holders.contains_key(task) || self.holders.len() < self.capacity {
            self.occupy(task, requester);
            return true;
        }
        self.lines.entry(requester.into()).or_default().insert(place, task.into());
        self.places.insert(task.into(), (requester.into(), place));
        false
    }

    /// For a task whose work is already under way, whether or not there is room.
    pub fn occupy(&mut self, task: &str, requester: &str) {
        self.leave_line(task);
        if self.holders.insert(task.into(), requester.into()).is_none() {
            *self.held_by.entry(requester.into()).or_default() += 1;
        }
    }

    /// Gives up a slot or a place in line. Returns the task that now holds the slot.
    pub fn leave(&mut self, task: &str) -> Option<String> {
        self.leave_line(task);
        let requester = self.holders.remove(task)?;
        if let Some(held) = self.held_by.remove(&requester).filter(|&held| held > 1) {
            self.held_by.insert(requester, held - 1);
        }
        if self.holders.len() >= self.capacity {
            return None;
        }
        let fronts = self.lines.iter().filter_map(|(requester, line)| {
            let (place, task) = line.first_key_value()?;
            Some((place.can_wait, self.held_by.get(requester).copied(), place.order, requester, task))
        });
        let (requester, next) =
            fronts.min().map(|(.., requester, task)| (requester.clone(), task.clone()))?;
        self.occupy(&next, &requester);
        Some(next)
    }

    /// How many hold a slot, and how many are in line.
    pub fn counts(&self) -> (usize, usize) {
        (self.holders.len(), self.places.len())
    }

    /// Those that hold a slot, and those in line.
    pub fn tasks(&self) -> (BTreeSet<String>, BTreeSet<String>) {
        (self.holders.keys().cloned().collect(), self.places.keys().cloned().collect())
    }

    pub fn in_line(&self, requester: &str) -> usize {
        self.lines.get(requester).map_or(0, BTreeMap::len)
    }

    fn leave_line(&mut self, task: &str) {
        if let Some((requester, place)) = self.places.remove(task)
            && let Some(line) = self.lines.get_mut(&requester)
        {
            line.remove(&place);
            if line.is_empty() {
                self.lines.remove(&requester);
            }
        }
    }
}
