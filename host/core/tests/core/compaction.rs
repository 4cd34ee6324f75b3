use reeve_core::{
    compaction::{Window, size},
    transcript::{Call, Message, Turn},
};

/// A turn with `width` calls at once, and their results.
fn exchange(number: usize, width: usize, result: &str) -> Vec<Message> {
    let call =
        |index| Call { id: format!("call_{number}_{index}"), name: "run".into(), arguments: "{}".into() };
    let calls: Vec<_> = (0..width).map(call).collect();
    let results = calls.iter().rev().map(|call| Message::Tool {
        call: call.id.clone(),
        text: result.into(),
        failed: false,
    });
    [Message::Model(Turn { calls: calls.clone(), ..Turn::default() })].into_iter().chain(results).collect()
}

fn user(text: &str) -> Message {
    Message::User { text: text.into() }
}

#[test]
fn at_every_position_a_call_stays_with_its_result() {
    let whole: Vec<_> = (0..8)
        .flat_map(|number| [exchange(number, number % 4, "汉字"), vec![user("more"); number % 2]].concat())
        .collect();
    for keep in 0..=whole.iter().map(size).sum() {
        let (mut window, mut shown) = (Window::default(), whole.clone());
        while window.fold(&mut shown, keep) {
            assert_eq!(shown, whole[window.from as usize - 1..]);
            assert!(!matches!(shown.first(), Some(Message::Tool { .. })), "keeping {keep} bytes");
        }
        assert!(shown.is_empty(), "each overflow must make room");
    }
}

#[test]
fn results_that_the_model_has_yet_to_see_go_last() {
    let latest = exchange(1, 3, &"x".repeat(5000));
    let mut shown = [exchange(0, 1, "old"), latest.clone()].concat();
    assert!(Window::default().fold(&mut shown, 1000));
    assert_eq!(shown, latest);
}

#[test]
fn the_results_of_jobs_do_not_crowd_out_a_follow_up() {
    let mut shown = vec![user(&format!("Job call_1 (`run`) has ended. {}", "汉".repeat(5000))); 20];
    shown.insert(0, user("[message from lead]\ntrg_1: In euros, please"));
    let mut window = Window::default();
    window.fold(&mut shown, 0);
    assert!(
        matches!(window.digest(), Some(Message::User { text }) if text.contains("In euros") && text.len() < 8000)
    );
}
