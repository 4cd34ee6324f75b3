//! The command that Ubuntu's users are offered. It is run here with a stand-in parser and folder.

use reeve_sandbox::AppArmorProfile;
use std::{fs, process::Command};

#[test]
fn the_profile_is_saved_only_once_it_has_loaded() {
    let script = AppArmorProfile::for_program("/home/a b/.cargo/bin/reeve".into()).script().unwrap();
    for (parser, files) in [("cat > loaded", 2), ("false", 0)] {
        let folder = tempfile::tempdir().unwrap();
        let script = format!("apparmor_parser() {{ {parser}; }}; {}", script.replace("/etc/apparmor.d/", ""));
        let status = Command::new("sh").args(["-c", &script]).current_dir(&folder).status().unwrap();
        assert_eq!(status.success(), files > 0);
        let texts: Vec<_> = fs::read_dir(&folder)
            .unwrap()
            .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
            .collect();
        let profile = "abi <abi/4.0>, profile reeve-home-a-b--cargo-bin-reeve \"/home/a b/.cargo/bin/reeve\" \
                       flags=(unconfined) { userns, }\n";
        assert_eq!(texts, vec![profile; files]);
    }
}

#[test]
fn a_path_that_could_be_misread_gets_no_command() {
    for path in ["/a'b", "/a\"b", "/$(a)", "/`a`", "/a/*", "/{a,b}", "/a\nb", "/a\\b", "/reeve (deleted)"] {
        let profile = AppArmorProfile::for_program(path.into());
        assert!(profile.script().is_none() && !profile.advice().contains("sudo"), "{path}");
    }
}

#[test]
fn the_advice_warns_of_a_path_that_others_can_replace() {
    let warns = |path: &str| AppArmorProfile::for_program(path.into()).advice().contains("can replace");
    assert_eq!((warns("/usr/bin/env"), warns("/tmp/reeve")), (false, true));
}
