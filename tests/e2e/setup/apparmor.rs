//! `reeve doctor` where the kernel says that AppArmor restricts user namespaces, as Ubuntu's does.

use super::kit::unstarted;
use crate::rig::*;
use std::{fs, os::unix::fs::PermissionsExt, process::Stdio, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
};

/// In a mount namespace of the test's own. With a part of /proc covered, the sandbox's namespaces fail too.
const RESTRICTED: &str = r#"mount -t tmpfs settings /proc/sys/kernel &&
    echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns &&
    PATH="$STAND_INS:$PATH" exec script --quiet --command '"$REEVE" doctor' /dev/null"#;

#[tokio::test]
#[ignore = "needs user namespaces, unshare and script"]
async fn doctor_offers_one_sudo_command_and_runs_it_only_on_a_yes() {
    let world = unstarted(Setup::default()).await;
    let (sudo, ran) = (world.path("stand-ins/sudo"), world.path("stand-ins/sudo.ran"));
    fs::create_dir(world.path("stand-ins")).unwrap();
    fs::write(&sudo, "#!/bin/sh\necho \"sudo $1 $2 '$3'\" >> \"$0.ran\"\n").unwrap();
    fs::set_permissions(&sudo, fs::Permissions::from_mode(0o755)).unwrap();
    for answer in ["n", "y"] {
        let (reeve, mut unshare) = (world.command(), Command::new("unshare"));
        let reeve = reeve.as_std();
        unshare.env_clear().envs(reeve.get_envs().filter_map(|(name, value)| Some((name, value?))));
        unshare
            .env("REEVE", reeve.get_program())
            .env("STAND_INS", world.path("stand-ins"))
            .env("TERM", "xterm");
        unshare.args(["--user", "--map-root-user", "--mount", "sh", "-c", RESTRICTED]);
        let mut child =
            unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let (mut keys, mut screen) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let mut shown = Vec::new();
        let talk = async {
            while !String::from_utf8_lossy(&shown).contains("Run that command now?") {
                assert!(
                    screen.read_buf(&mut shown).await.unwrap() > 0,
                    "{}",
                    String::from_utf8_lossy(&shown)
                );
            }
            keys.write_all(answer.as_bytes()).await.unwrap();
            screen.read_to_end(&mut shown).await.unwrap();
        };
        tokio::time::timeout(Duration::from_secs(120), talk).await.unwrap();
        let (shown, ran) = (String::from_utf8_lossy(&shown), fs::read_to_string(&ran).unwrap_or_default());
        assert!(shown.contains("Fix: AppArmor forbids user namespaces"), "{shown}");
        assert_eq!(ran.lines().count(), usize::from(answer == "y"));
        assert_eq!(shown.contains("The profile is loaded"), answer == "y");
        assert!(shown.contains(ran.trim()), "{ran} was not what it showed: {shown}");
    }
}
