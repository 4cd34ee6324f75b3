use reeve_core::event::{Author, Event, Trigger};
use reeve_protocol::{Action, Audience, Output, Role};
use reeve_runtime::{Device, LoadError, Runtime, Tool, builtins};
use serde_json::json;
use std::{
    io,
    path::Path,
    sync::{LazyLock, Mutex},
};
use tokio::sync::{OnceCell, Semaphore, watch};

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Its cache outlives a run, since the compiler is slow in the dev profile.
pub fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        tracing_subscriber::fmt().with_ansi(false).with_writer(|| LogWriter).init();
        Runtime::new(&Path::new(env!("CARGO_TARGET_TMPDIR")).join("components")).unwrap()
    });
    &RUNTIME
}

pub fn logged_by(plugin: &str) -> Vec<String> {
    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    log.lines().filter(|line| line.ends_with(&format!("plugin=\"{plugin}\""))).map(str::to_owned).collect()
}

/// Waits until the component is in the cache, so that parallel tests compile it only once.
pub async fn builtin(name: &str) -> &'static [u8] {
    static COMPILED: tokio::sync::Mutex<Vec<String>> = tokio::sync::Mutex::const_new(Vec::new());
    let (bytes, mut compiled) = (builtins()[name].bytes, COMPILED.lock().await);
    if !compiled.iter().any(|done| done == name) {
        // Whatever its world, this compiles it.
        let _ = runtime().load_filter(name, bytes, json!({})).await;
        compiled.push(name.into());
    }
    bytes
}

pub async fn workspace() -> &'static Tool {
    static TOOL: OnceCell<Tool> = OnceCell::const_new();
    TOOL.get_or_init(async || {
        runtime().load_tool("workspace", builtin("workspace").await, json!({})).await.unwrap()
    })
    .await
}

/// The path, joined by dots, and the message.
pub fn setting_problem(error: LoadError) -> (String, String) {
    let LoadError::Settings { path, message } = error else { panic!("not about a setting: {error}") };
    (path.join("."), message)
}

/// A member's comment on GitHub.
pub fn trigger(id: &str, text: &str) -> Trigger {
    let event = Event {
        key: "comment/1".into(),
        kind: "message".into(),
        thread: "1/7".into(),
        group: "team/app".into(),
        audience: Audience::Team,
        author: Author { id: "583231".into(), name: "Lead".into(), human: true, own: false },
        text: text.into(),
        time: String::new(),
        addressed: false,
        reply_to: json!({}),
        data: json!({}),
    };
    Trigger { id: id.into(), source: "github".into(), role: Role::Member, person: Some("lead".into()), event }
}

/// A device whose commands run until the test lets them end, and then print their own line.
pub struct SlowDevice {
    running: watch::Sender<usize>,
    ended: Semaphore,
}

impl SlowDevice {
    pub fn new() -> std::sync::Arc<Self> {
        Self { running: watch::Sender::new(0), ended: Semaphore::new(0) }.into()
    }

    pub async fn has_running(&self, commands: usize) {
        let mut running = self.running.subscribe();
        let reached = running.wait_for(|&running| running == commands);
        tokio::time::timeout(std::time::Duration::from_secs(300), reached).await.unwrap().unwrap();
    }

    pub fn end_all(&self) {
        self.ended.close();
    }
}

#[async_trait::async_trait]
impl Device for SlowDevice {
    async fn act(&self, action: Action) -> Result<Output, String> {
        let Action::Run { command, .. } = action else { panic!("{action:?}") };
        self.running.send_modify(|running| *running += 1);
        self.ended.acquire().await.unwrap_err();
        Ok(Output::Run { code: Some(0), timed_out: false, output: command })
    }
}
