use reeve_core::task::{Deed, Evidence};

/// `F` and `P` are the check failing and passing, `w` is a write, and `o` is another command.
fn is_verified(deeds: &str) -> bool {
    let mut evidence = Evidence::default();
    for letter in deeds.chars() {
        evidence.note(&match letter {
            'w' => Deed::Wrote,
            'o' => Deed::Ran { command: "other".into(), passed: true },
            _ => Deed::Ran { command: "check".into(), passed: letter == 'P' },
        });
    }
    evidence.verified_by.is_some()
}

#[test]
fn a_fix_is_verified_by_one_command_failing_before_it_and_passing_after() {
    for deeds in ["FwP", "FoP", "FwPo", "FwFwP", "FwPwP"] {
        assert!(is_verified(deeds), "{deeds}");
    }
    for deeds in ["", "wP", "Fw", "Fwo", "FwPw", "FwPF", "FP", "FPwP"] {
        assert!(!is_verified(deeds), "{deeds}");
    }
}
