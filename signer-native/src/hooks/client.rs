//! The coding agents: their built-in tools, and how each wants to be answered.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Client {
    Claude,
    Codex,
    Gemini,
}

/// What a built-in tool does, and the argument that says where.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Work {
    Read(&'static str),
    Write(&'static str),
    /// Gives the names in a folder.
    List(&'static str),
    /// Gives the contents of a folder's files.
    Search(&'static str),
    Patch,
    Fetch(&'static str),
    WebSearch,
    Shell,
    /// Reaches nothing but the conversation. A subagent's calls pass the hooks themselves.
    Talk,
    Unknown,
}

/// The answer to a call that has yet to run.
pub(super) enum Reply {
    Deny(String),
    /// The client goes on, with this input if there is one. With a question, it must ask first.
    Proceed {
        input: Option<Map<String, Value>>,
        question: Option<String>,
    },
}

const CLAUDE: &[(&str, Work)] = &[
    ("Read", Work::Read("file_path")),
    ("Write Edit", Work::Write("file_path")),
    ("NotebookEdit", Work::Write("notebook_path")),
    ("Glob", Work::List("path")),
    ("Grep", Work::Search("path")),
    ("WebFetch", Work::Fetch("url")),
    ("WebSearch", Work::WebSearch),
    ("Bash", Work::Shell),
    ("Agent AskUserQuestion EnterPlanMode ExitPlanMode Skill TodoWrite ToolSearch", Work::Talk),
    ("TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate", Work::Talk),
];
const CODEX: &[(&str, Work)] = &[
    ("view_image", Work::Read("path")),
    ("apply_patch", Work::Patch),
    ("Bash", Work::Shell),
    ("request_user_input tool_search update_plan", Work::Talk),
];
const GEMINI: &[(&str, Work)] = &[
    ("read_file", Work::Read("file_path")),
    ("write_file replace", Work::Write("file_path")),
    ("list_directory glob", Work::List("dir_path")),
    ("grep_search", Work::Search("dir_path")),
    ("web_fetch", Work::Fetch("prompt")),
    ("google_web_search", Work::WebSearch),
    ("run_shell_command", Work::Shell),
    ("activate_skill ask_user enter_plan_mode exit_plan_mode invoke_agent", Work::Talk),
    ("list_background_processes read_background_output update_topic write_todos", Work::Talk),
];

impl Client {
    pub(crate) const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// As the command line and the manifests spell it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
        }
    }

    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        }
    }

    /// The events that the hook needs. The first comes before a tool runs.
    pub(crate) fn events(self) -> &'static [&'static str] {
        match self {
            Self::Claude => {
                &["PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit"]
            }
            Self::Codex => &["PreToolUse", "PostToolUse", "UserPromptSubmit"],
            Self::Gemini => &["BeforeTool", "AfterTool", "BeforeAgent"],
        }
    }

    pub(super) fn manifest_name(self, tool: &str) -> String {
        format!("{}__{tool}", self.name())
    }

    pub(super) fn tools(self) -> impl Iterator<Item = (&'static str, Work)> {
        let table = match self {
            Self::Claude => CLAUDE,
            Self::Codex => CODEX,
            Self::Gemini => GEMINI,
        };
        table.iter().flat_map(|&(names, work)| names.split(' ').map(move |name| (name, work)))
    }

    pub(super) fn work(self, tool: &str) -> Work {
        self.tools().find(|(name, _)| *name == tool).map_or(Work::Unknown, |(_, work)| work)
    }

    /// Codex runs the tool when a hook says "ask", and Gemini CLI with no terminal waits for ever.
    pub(super) fn can_ask(self) -> bool {
        self == Self::Claude
    }

    /// `None` leaves the call as it is, with the client's own prompts.
    pub(super) fn spell(self, reply: Reply, skips_prompts: bool) -> Option<Value> {
        let (decision, reason, input) = match reply {
            Reply::Deny(reason) => (Some("deny"), Some(reason), None),
            Reply::Proceed { input, question: Some(text) } => (Some("ask"), Some(text), input),
            Reply::Proceed { input, question: None } => {
                let allows = match self {
                    Self::Claude => skips_prompts,
                    // It takes new input only with this, and still applies its own approvals.
                    Self::Codex => input.is_some(),
                    Self::Gemini => false,
                };
                (allows.then_some("allow"), None, input)
            }
        };
        if decision.is_none() && input.is_none() {
            return None;
        }
        Some(match self {
            Self::Gemini if decision.is_some() => json!({"decision": decision, "reason": reason}),
            Self::Gemini => {
                json!({"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": input}})
            }
            Self::Claude | Self::Codex => {
                let members = [
                    ("hookEventName", json!("PreToolUse")),
                    ("permissionDecision", json!(decision)),
                    ("permissionDecisionReason", json!(reason)),
                    ("updatedInput", json!(input)),
                ];
                let given = members.into_iter().filter(|(_, value)| !value.is_null());
                let output: Map<_, _> = given.map(|(name, value)| (name.into(), value)).collect();
                json!({"hookSpecificOutput": output})
            }
        })
    }
}
