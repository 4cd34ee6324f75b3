use crate::rig::until;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::{
    fs::{self, Permissions},
    io::{BufRead, BufReader},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};
use tempfile::TempDir;

pub const ADDRESS: &str = "reeve@team.example";
pub const PASSWORD: &str = "dummy-mail-password";
const PYTHON: &str = "/opt/reeve-test/mail/bin/python";
const CERTIFICATES: &str = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem
    openssl req -x509 $key -subj /CN=localhost -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";

pub struct Servers {
    /// Plain or STARTTLS, and TLS.
    pub imap: [u16; 2],
    /// Plain, STARTTLS and TLS.
    pub smtp: [u16; 3],
    dovecot: Option<Process>,
    _smtp: Process,
    delivered: AtomicU32,
    folder: TempDir,
}

/// Asked to end, so that it takes its children with it.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
        let _ = self.0.wait();
    }
}

impl Servers {
    /// `settings` are further lines for Dovecot.
    pub async fn start(settings: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let run = |line: &str| {
            let output = Command::new("sh").args(["-ec", line]).current_dir(&folder).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        };
        run(CERTIFICATES);
        run(
            "for part in new cur tmp; do mkdir -p home/Maildir/$part; done; chown -R nobody home; chmod 755 .",
        );

        let mut python = Command::new(PYTHON);
        python
            .args(["-W", "ignore", "-c", include_str!("smtp_server.py")])
            .arg(folder.path())
            .args([ADDRESS, PASSWORD]);
        python.stdout(Stdio::piped()).stderr(fs::File::create(folder.path().join("smtp.log")).unwrap());
        let mut python = Process(python.spawn().unwrap());
        let ports = BufReader::new(python.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();

        let imap = [(); 2].map(|()| crate::rig::free_port());
        let config = include_str!("dovecot.conf")
            .replace("{folder}", folder.path().to_str().unwrap())
            .replace("{password}", PASSWORD)
            .replace("{imap}", &imap[0].to_string())
            .replace("{imaps}", &imap[1].to_string());
        fs::write(folder.path().join("dovecot.conf"), config + settings + "\n").unwrap();
        let smtp = serde_json::from_str(&ports).unwrap();
        let mut servers = Self { imap, smtp, dovecot: None, _smtp: python, delivered: 0.into(), folder };
        servers.start_dovecot().await;
        servers
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// The channel's lines. The poll is so slow that only IDLE can bring a mail in time.
    pub fn plain(&self) -> String {
        let (imap, smtp) = (self.imap[0], self.smtp[0]);
        format!("imap = \"imap://127.0.0.1:{imap}\"\nsmtp = \"smtp://127.0.0.1:{smtp}\"\npoll_seconds = 1500")
    }

    pub async fn start_dovecot(&mut self) {
        let mut dovecot = Command::new("/usr/sbin/dovecot");
        let dovecot = dovecot.args(["-F", "-c"]).arg(self.path("dovecot.conf")).stdin(Stdio::null());
        let dovecot = self.dovecot.insert(Process(dovecot.spawn().unwrap()));
        until("Dovecot listens", async || {
            assert!(dovecot.0.try_wait().unwrap().is_none(), "Dovecot ended");
            TcpStream::connect(("127.0.0.1", self.imap[0])).ok()
        })
        .await;
    }

    pub fn stop_dovecot(&mut self) {
        self.dovecot = None;
    }

    /// Dovecot then numbers the mails afresh, under a new UIDVALIDITY.
    pub fn lose_uids(&self) {
        for file in fs::read_dir(self.path("home/Maildir")).unwrap().map(Result::unwrap) {
            let name = file.file_name().into_string().unwrap();
            if name.starts_with("dovecot.") || name == "dovecot-uidlist" {
                fs::remove_file(file.path()).unwrap();
            }
        }
    }

    /// As a mail server does it. Returns the file's name.
    pub fn deliver(&self, mail: &str) -> String {
        self.deliver_with_mode(mail, 0o644)
    }

    pub fn deliver_with_mode(&self, mail: &str, mode: u32) -> String {
        let name = format!("{}.test", 1_000_000 + self.delivered.fetch_add(1, Ordering::Relaxed));
        let unfinished = self.path(&format!("home/Maildir/tmp/{name}"));
        fs::write(&unfinished, mail).unwrap();
        fs::set_permissions(&unfinished, Permissions::from_mode(mode)).unwrap();
        fs::rename(unfinished, self.path(&format!("home/Maildir/new/{name}"))).unwrap();
        name
    }

    pub fn mail_files(&self) -> Vec<PathBuf> {
        let files = |part| fs::read_dir(self.path("home/Maildir").join(part)).unwrap();
        files("new").chain(files("cur")).map(|file| file.unwrap().path()).collect()
    }

    /// All that the SMTP server was offered, as Python read it.
    pub fn offers(&self) -> Vec<Value> {
        self.read("offers.jsonl").lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub async fn answer_to(&self, id: &str) -> Value {
        let answers =
            |offer: &Value| offer["accepted"] == true && offer["headers"]["In-Reply-To"] == format!("<{id}>");
        until(&format!("{id} is answered"), async || self.offers().into_iter().find(answers)).await
    }

    /// The ids of the mails that got an answer, in order of id.
    pub fn answered(&self) -> Vec<String> {
        let accepted = self.offers().into_iter().filter(|offer| offer["accepted"] == true);
        let mut ids: Vec<String> =
            accepted.map(|offer| offer["headers"]["In-Reply-To"].as_str().unwrap().into()).collect();
        ids.sort();
        ids
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Dovecot's log:\n{}\naiosmtpd's:\n{}", self.read("dovecot.log"), self.read("smtp.log"));
        }
    }
}
