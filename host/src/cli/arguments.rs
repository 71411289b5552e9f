//! The commands and their flags.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, Parser, Subcommand};
use tackroom::{HostRule, Seconds, Validator};

use super::flags::{Acting, Changes, Choice, Place, RunName, Spending, Which, number};
use super::skills::SkillCommand;

const EXAMPLES: &str = "Examples:
  tackroom init --model anthropic/claude-sonnet-5
  tackroom run \"make the report script handle empty rows\"
  tackroom diff last
  tackroom skill add weather.wasm
  tackroom call files_search '{\"pattern\": \"TODO\"}'

Exit status: 0 done, 1 failed, 2 bad usage or settings, 3 waiting for you.";

/// Runs AI-agent work out of WebAssembly components that it does not have to trust.
#[derive(Parser)]
#[command(name = "tackroom", version, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Use this settings file in place of the project's tackroom.toml
    #[arg(long, global = true, env = "TACKROOM_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Go on without the project's tackroom.toml, and so without its gates
    #[arg(long, global = true)]
    pub ignore_project_settings: bool,
    /// Print one JSON value on stdout, and never prompt
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a short tackroom.toml for this project
    Init {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        model: Choice,
    },
    /// Check the settings, the model and its key, toolchains, the sandbox and the data folder
    Doctor {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        model: Choice,
        /// Do not send the model its one small request
        #[arg(long)]
        offline: bool,
    },
    /// Work towards a goal, and apply the changes once they are verified
    #[command(after_help = "Examples:
  tackroom run \"fix the date parser\" --check \"cargo test\" --max-cost 2
  tackroom run \"what does this project do?\" --workflow quick
  tackroom run \"answer the ticket\" --workflow tickets.toml --batch tickets.csv")]
    Run(RunArguments),
    /// List the workspace's runs, newest first
    Runs {
        #[command(flatten)]
        place: Place,
        /// Those of every workspace, each with its folder
        #[arg(long)]
        all: bool,
        /// The most to list
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Show what happened in a run, and where it stands
    #[command(after_help = "Examples:
  tackroom show last
  tackroom show last --request 3")]
    Show(super::show::ShowArguments),
    /// Print a run's changes as a patch
    Diff(RunName),
    /// Put a run's staged changes into the real folder
    Apply {
        #[command(flatten)]
        run: RunName,
        /// Only these files or folders, relative to the workspace
        paths: Vec<PathBuf>,
    },
    /// Take back what a run has applied
    Undo(RunName),
    /// Stop a run, and keep its work
    Cancel(RunName),
    /// Carry on with a run that was interrupted, or that ran out of budget
    Resume {
        #[command(flatten)]
        run: RunName,
        #[command(flatten)]
        changes: Changes,
    },
    /// Approve what a run waits for, and carry on
    Approve {
        #[command(flatten)]
        which: Which,
        /// Approve the plan in this JSON file instead
        #[arg(long, value_name = "FILE")]
        edited: Option<PathBuf>,
    },
    /// Reject what a run waits for, and carry on
    Reject {
        #[command(flatten)]
        which: Which,
        /// Why, for the model to read
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        reason: String,
    },
    /// Answer a run's question, and carry on
    Answer {
        #[command(flatten)]
        which: Which,
        #[arg(allow_negative_numbers = true)]
        text: String,
    },
    /// Run a run's phases again on its journal, and check that they do the same
    #[command(after_help = "Examples:
  tackroom replay last
  tackroom replay last --from plan --model ollama/qwen3")]
    Replay(super::insight::ReplayArguments),
    /// Add up tokens and money
    #[command(after_help = "Examples:
  tackroom cost --by agent
  tackroom cost last --by task")]
    Cost(super::insight::CostArguments),
    /// Run a suite of cases, in which nothing is applied or sent
    #[command(after_help = "Examples:
  tackroom eval suite.toml --save baseline.json
  tackroom eval suite.toml --baseline baseline.json --repeat 3")]
    Eval(super::eval::EvalArguments),
    /// Add a run to a suite, with each artifact that you edited or rejected
    Case {
        #[command(flatten)]
        run: RunName,
        suite: PathBuf,
    },
    /// Call a run good or bad
    Label {
        #[command(flatten)]
        run: RunName,
        label: super::insight::Label,
        /// Why, for later runs with like goals to read
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        note: Option<String>,
    },
    /// Reduce old successful runs, and free what is unused
    Gc {
        /// Leave runs whole for this many days
        #[arg(long, value_name = "N", default_value_t = 30)]
        days: u32,
        /// Do not ask first
        #[arg(long)]
        yes: bool,
    },
    /// Call one tool, with no model
    #[command(after_help = "Examples:
  tackroom call files_read '{\"path\": \"README.md\"}'")]
    Call(CallArguments),
    /// Serve installed tools and SKILL.md skills to another agent
    Mcp(McpArguments),
    /// Serve the HTTP API, MCP and the web console
    #[command(after_help = "Examples:
  tackroom serve --model anthropic/claude-sonnet-5")]
    Serve(super::serve::ServeArguments),
    /// Manage the server's tokens
    #[command(subcommand)]
    Token(super::serve::TokenCommand),
    /// Make, share and manage skills, and what they may do
    #[command(subcommand)]
    #[command(after_help = "Examples:
  tackroom skill new weather --lang python
  tackroom skill add weather.wasm
  tackroom skill grant weather --host api.example.com")]
    Skill(SkillCommand),
    /// Add to, search and review what agents can recall
    #[command(after_help = "Examples:
  tackroom memory add docs
  tackroom memory search \"when do we release\"")]
    Memory(super::memory::MemoryArguments),
    /// What finished runs have taught
    Experience(super::experience::ExperienceArguments),
    /// List the rules that Tackroom proposes, and enforce them or not
    Rules {
        #[command(subcommand)]
        command: Option<super::experience::RulesCommand>,
        #[command(flatten)]
        place: Place,
    },
    /// List, check and draw workflows
    #[command(subcommand)]
    #[command(after_help = "Examples:
  tackroom workflow show review > mine.toml
  tackroom workflow check mine.toml")]
    Workflow(super::workflows::WorkflowCommand),
    /// Print the JSON Schema of a kind of TOML file, for your editor
    Schema { format: tackroom::Format },
    /// Manage the secrets that skills can use without seeing
    #[command(subcommand)]
    #[command(after_help = "Examples:
  tackroom secret set API_TOKEN --host api.example.com")]
    Secret(SecretCommand),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Let a project's tackroom.toml take effect, until it changes
    Trust {
        #[command(flatten)]
        place: Place,
        /// Stop trusting it
        #[arg(long)]
        revoke: bool,
    },
}

impl Command {
    /// The workspace in which it starts a run or makes a call.
    pub fn workspace_to_trust(&self) -> Option<&Path> {
        match self {
            Self::Run(RunArguments { workspace, .. }) => {
                Some(workspace.as_deref().unwrap_or(Path::new(".")))
            }
            Self::Call(CallArguments { place, .. }) | Self::Mcp(McpArguments { place, .. }) => {
                Some(&place.workspace)
            }
            _ => None,
        }
    }

    pub fn advances_a_run(&self) -> bool {
        matches!(
            self,
            Self::Run(_)
                | Self::Eval(_)
                | Self::Replay(_)
                | Self::Resume { .. }
                | Self::Approve { .. }
                | Self::Reject { .. }
                | Self::Answer { .. }
        )
    }
}

#[derive(Args)]
pub struct RunArguments {
    /// What you want done
    pub goal: String,
    /// The folder to work on [default: this one]
    #[arg(long, env = "TACKROOM_WORKSPACE", value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    #[command(flatten)]
    pub model: Choice,
    /// Approve plans without asking
    #[arg(long)]
    pub approve_plan: bool,
    /// A built-in workflow, or a workflow file
    #[arg(long, value_name = "NAME|FILE")]
    pub workflow: Option<String>,
    /// The workflow's input. @FILE reads it from a file
    #[arg(long, value_name = "JSON")]
    pub input: Option<String>,
    /// Make one run for each row of this CSV or JSON Lines file. If it was interrupted, it carries on
    #[arg(long, value_name = "FILE", conflicts_with = "continues")]
    pub batch: Option<PathBuf>,
    /// Keep the results that the batch's rows had the last time, and run only the others
    #[arg(long, requires = "batch")]
    pub reuse: bool,
    /// How many rows run at once
    #[arg(long, value_name = "N", default_value = "4", requires = "batch")]
    pub at_once: std::num::NonZeroUsize,
    /// Start from this run's settings, findings, lessons and changes
    #[arg(long = "continue", value_name = "RUN")]
    pub continues: Option<String>,
    /// Leave the changes staged, for `diff` and `apply`
    #[arg(long)]
    pub no_apply: bool,
    /// A command, such as "cargo test", that must pass before the run is done
    #[arg(long, value_name = "COMMAND")]
    pub check: Option<String>,
    /// Keep these files from being changed
    #[arg(long, value_name = "GLOB")]
    pub protect: Vec<String>,
    /// Whether an agent judges plans [default: off]
    #[arg(long, value_name = "WHEN")]
    pub validator: Option<Validator>,
    /// Given again, it returns the same run and starts none
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    pub idempotency_key: Option<String>,
    #[command(flatten)]
    pub acting: Acting,
    #[command(flatten)]
    pub spending: Spending,
}

#[derive(Args)]
pub struct CallArguments {
    /// SKILL_FUNCTION, such as files_read
    pub tool: String,
    /// An object keyed by parameter name. @FILE reads it from a file, and - from stdin
    #[arg(value_name = "JSON", default_value = "{}")]
    pub arguments: String,
    #[command(flatten)]
    pub place: Place,
    /// The time limit [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = number::<Seconds>)]
    pub timeout: Option<Seconds>,
    #[command(flatten)]
    pub acting: Acting,
}

#[derive(Args)]
pub struct McpArguments {
    #[command(flatten)]
    pub place: Place,
    /// Serve the built-in files, shell and web tools too
    #[arg(long)]
    pub built_in: bool,
    /// Serve Streamable HTTP at /mcp, in place of stdio. The token is TACKROOM_MCP_TOKEN, or a new one
    #[arg(long, value_name = "ADDRESS:PORT")]
    pub listen: Option<SocketAddr>,
    /// Another name that clients use for this server, as in their Host header
    #[arg(long, value_name = "HOST", requires = "listen")]
    pub allow_host: Vec<String>,
    /// A web page that may call this server
    #[arg(long, value_name = "ORIGIN", requires = "listen")]
    pub allow_origin: Vec<String>,
    #[command(flatten)]
    pub acting: Acting,
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Store a secret, from a prompt or from stdin
    Set {
        name: String,
        /// A host that it may be sent to
        #[arg(long, value_name = "HOST[:PORT]", required = true)]
        host: Vec<HostRule>,
        /// Store no value, and read this environment variable each time
        #[arg(long, value_name = "VARIABLE")]
        env: Option<String>,
        /// Allow it in query strings, as well as in headers
        #[arg(long)]
        in_query: bool,
    },
    /// List secrets, without their values
    List,
    /// Delete a secret
    Remove { name: String },
}
