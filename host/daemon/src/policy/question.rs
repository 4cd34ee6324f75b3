use super::{Asker, Effect, Policy, Source, Target, Verdict};
use reeve_protocol::{Audience, Intent, Mandate, Right, Role};
use schemars::JsonSchema;
use serde::{Deserialize, de::DeserializeOwned, de::IntoDeserializer};
use url::Url;

/// One action, as `policy explain` takes it and as a policy's `[[examples]]` do.
#[derive(Clone, Debug, Default, Deserialize, clap::Args, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// read, write, run, http, publish, mcp or setup
    #[arg(long, value_parser = word::<Right>)]
    pub action: Option<Right>,
    /// The requester's role: owner, member, service or outsider [default: member]
    #[arg(long, value_parser = word::<Role>)]
    pub role: Option<Role>,
    /// The requester's name
    #[arg(long)]
    pub person: Option<String>,
    /// explicit or inferred [default: explicit]
    #[arg(long, value_parser = word::<Intent>)]
    pub intent: Option<Intent>,
    /// The least trusted author whose text the task has read [default: the requester's role]
    #[arg(long, value_parser = word::<Role>)]
    pub taint: Option<Role>,
    /// What the task has read besides its workspace: team, private
    #[arg(long, value_parser = word::<Source>, value_delimiter = ',')]
    pub sources: Vec<Source>,
    /// [default: the only workspace, if there is just one]
    #[arg(long)]
    pub workspace: Option<String>,
    /// The file that is read, written or published
    #[arg(long)]
    pub path: Option<String>,
    /// [default: GET]
    #[arg(long)]
    pub method: Option<String>,
    /// The request's URL
    #[arg(long)]
    pub url: Option<Url>,
    /// The credential's name
    #[arg(long)]
    pub credential: Option<String>,
    /// [default: reeve/tsk_example]
    #[arg(long)]
    pub branch: Option<String>,
    /// The MCP server's name
    #[arg(long)]
    pub server: Option<String>,
    /// The tool's name on that server
    #[arg(long)]
    pub tool: Option<String>,
    #[arg(skip)]
    pub expect: Option<Effect>,
}

fn word<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.into_deserializer())
}

impl Policy {
    pub fn answer(&self, question: &Question) -> Result<Verdict, String> {
        let workspaces = &self.settings.workspaces;
        let only = workspaces.keys().next().filter(|_| workspaces.len() == 1);
        let workspace = question.workspace.as_ref().or(only).cloned();
        let action = question.action.ok_or("give an `action`")?;
        match &workspace {
            Some(name) => super::validate::known("workspace", name, workspaces.keys())?,
            None if super::judge::needs_workspace(action) => return Err("give a `workspace`".into()),
            None => {}
        }
        let mandate = Mandate {
            requester: question.person.clone().unwrap_or_default(),
            role: question.role.unwrap_or(Role::Member),
            intent: question.intent.unwrap_or(Intent::Explicit),
            audience: Audience::Public,
            trigger: String::new(),
        };
        let mut taint = self.least_taint(&mandate, workspace.as_deref());
        taint.least_trusted = taint.least_trusted.min(question.taint.unwrap_or(Role::Owner));
        taint.sources.extend(question.sources.iter().map(|source| source.sample()));

        let path = question.path.as_deref().map(|path| path.trim_start_matches("./").to_owned());
        if path.as_ref().is_some_and(|path| path.split('/').any(|name| matches!(name, "" | "." | ".."))) {
            return Err("give the `path` of a file from the clone's root, with no `..`".into());
        }
        let method = question.method.as_deref().unwrap_or("GET").to_ascii_uppercase();
        let target = match action {
            Right::Read => Target::Read(path.as_ref().ok_or("give a `path`")?),
            Right::Write => Target::Write(path.as_ref().ok_or("give a `path`")?),
            Right::Run => Target::Run,
            Right::Setup => Target::Setup,
            Right::Http => Target::Http {
                method: &method,
                url: question.url.as_ref().ok_or("give a `url`")?,
                credential: question.credential.as_deref(),
            },
            Right::Mcp => {
                let server = question.server.as_ref().ok_or("give a `server`")?;
                super::validate::known("MCP server", server, self.settings.mcp.keys())?;
                Target::Mcp { server, tool: Some(question.tool.as_ref().ok_or("give a `tool`")?) }
            }
            Right::Publish => {
                Target::publish(question.branch.as_deref().unwrap_or("reeve/tsk_example"), path.as_slice())
            }
        };
        Ok(self.judge(&Asker { mandate, taint, workspace }, target))
    }
}
