//! Refusals in words, each with the command that would allow the action.

use std::path::Path;

use super::{Requests, Skill};
use crate::sandbox::{NetworkRefusal, Refusal};
use crate::text::{excerpt, shell_word};
use crate::workspace::FileRefusal;

/// `skill` is the one whose grants were in force for the call to `tool`.
pub fn explain(
    refusal: &Refusal,
    skill: &Skill,
    (tool, read_only): (&str, bool),
    workspace: &Path,
) -> String {
    let speaker = Speaker { skill, tool, read_only, workspace };
    let (what, remedy) = match refusal {
        Refusal::File(refusal) => speaker.file(refusal),
        Refusal::Network(refusal) => speaker.network(refusal),
        Refusal::Socket => {
            ("a raw socket".into(), "Skills reach the network only through wasi:http.".into())
        }
        Refusal::Variable(name) if skill.requests().is_some_and(|it| it.config.contains(name)) => {
            (format!("the value {name}"), speaker.grant(&format!("--set {name}=VALUE")))
        }
        Refusal::Variable(name) => {
            let set = format!("Set it with: tackroom secret set {name} --host HOST.");
            (
                format!("the secret {name}"),
                format!("{set} {}", speaker.grant(&format!("--secret {name}"))),
            )
        }
    };
    format!("Refused: {}. {remedy}", excerpt(&what, 2100))
}

struct Speaker<'a> {
    skill: &'a Skill,
    tool: &'a str,
    read_only: bool,
    workspace: &'a Path,
}

const NOT_REQUESTED: &str = "The skill's manifest does not request that, so it cannot be granted.";
const NEVER: &str = "No grant allows that.";

impl Speaker<'_> {
    fn grant(&self, flags: &str) -> String {
        format!("To allow it: tackroom skill grant {} {flags}", self.skill.name)
    }

    fn grant_if(&self, requested: impl FnOnce(&Requests) -> bool, flags: &str) -> String {
        if self.skill.requests().is_none_or(requested) {
            self.grant(flags)
        } else {
            NOT_REQUESTED.into()
        }
    }

    fn file(&self, refusal: &FileRefusal) -> (String, String) {
        let named = |root: &Path, path: &Path| match root == self.workspace {
            true if path.is_empty() => "the workspace".into(),
            true => path.display().to_string(),
            false => root.join(path).display().to_string(),
        };
        match refusal {
            FileRefusal::Write { root, path } if self.read_only => (
                format!("changing {}", named(root, path)),
                "This tool declares that it only reads.".into(),
            ),
            FileRefusal::Read { root, .. } | FileRefusal::Write { root, .. }
                if root == Path::new("/state") =>
            {
                ("a state folder".into(), self.grant_if(|asked| asked.state, "--state"))
            }
            FileRefusal::Write { root, .. }
                if root.parent().is_some_and(|it| it.ends_with("unpacked")) =>
            {
                ("changing the skill's own files".into(), NEVER.into())
            }
            FileRefusal::Read { root, path } => {
                let requested = |asked: &Requests| asked.read.with(&asked.write).leads_into(path);
                (format!("reading {}", named(root, path)), self.grant_if(requested, "--read"))
            }
            FileRefusal::Write { root, path } => {
                let remedy = match root == self.workspace {
                    true => self.grant_if(|asked| asked.write.leads_into(path), "--write"),
                    false => self
                        .grant(&format!("--write-folder {}", shell_word(&root.to_string_lossy()))),
                };
                (format!("changing {}", named(root, path)), remedy)
            }
            FileRefusal::Private(path) => {
                let glob = shell_word(&globset::escape(&path.to_string_lossy()));
                let what = format!("{}, as files like it are hidden from skills", path.display());
                (what, self.grant(&format!("--reveal={glob}")))
            }
            FileRefusal::OwnData => ("Tackroom's own data".into(), NEVER.into()),
            FileRefusal::Outside(path) => {
                let remedy = "To use another folder by its full path: tackroom skill grant";
                (
                    format!("{path}, which leads outside its folder"),
                    format!("{remedy} {} --read-folder DIR", self.skill.name),
                )
            }
            FileRefusal::HardLink => ("a hard link".into(), NEVER.into()),
        }
    }

    fn network(&self, refusal: &NetworkRefusal) -> (String, String) {
        let host = |rule: &crate::sandbox::HostRule| {
            self.grant(&format!("--host {}", shell_word(&rule.for_any_method().to_string())))
        };
        match refusal {
            NetworkRefusal::NotRequested { needed } => {
                (format!("a request to {}", needed.for_any_method()), NOT_REQUESTED.into())
            }
            NetworkRefusal::NotGranted { needed, request } => (request.clone(), host(needed)),
            NetworkRefusal::NeedsPermit { request, .. } => {
                let tool = self.tool;
                (
                    request.clone(),
                    format!(
                        "Sending needs approval. To give it for good, set {tool} = \"allow\" under [tools]."
                    ),
                )
            }
            NetworkRefusal::PrivateAddress { host: name, needed } => {
                (format!("{name}, which is the private address {needed}"), host(needed))
            }
            NetworkRefusal::SecretNotBound { secret, host } => (
                format!("sending the secret {secret} to {host}"),
                "It goes only to the hosts that were named in `tackroom secret set`.".into(),
            ),
            NetworkRefusal::Forbidden(what) => (what.clone(), NEVER.into()),
        }
    }
}
