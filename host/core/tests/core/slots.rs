use reeve_core::slots::{Place, Slots};

/// A task's first letter is its requester, and `!` marks a follow-up.
fn lined_up(capacity: usize, tasks: &[&str]) -> Slots {
    let mut slots = Slots::new(capacity);
    for (order, task) in (0..).zip(tasks) {
        let place = Place { can_wait: !task.ends_with('!'), order };
        assert_eq!(slots.take(task, task.split_at(1).0, place), order < capacity as u64);
    }
    slots
}

#[test]
fn follow_ups_go_first_then_whoever_holds_least_then_the_oldest() {
    let mut slots = lined_up(2, &["a1", "a2", "a3", "a4", "b1", "c1", "a5!"]);
    let served: Vec<_> = std::iter::successors(slots.leave("a2"), |task| slots.leave(task)).collect();
    assert_eq!(served, ["a5!", "b1", "c1", "a3", "a4"]);
}

#[test]
fn leaving_the_line_frees_no_slot_and_an_excess_drains_first() {
    let mut slots = lined_up(1, &["a1", "a2", "a3"]);
    slots.occupy("b1", "b");
    assert_eq!([slots.leave("a2"), slots.leave("a1"), slots.leave("b1")], [None, None, Some("a3".into())]);
}
