//! The files that a line for `sh` runs, as opposed to those that it only reads.
//!
//! A script's own text is not followed, since that also runs the very code that is under test.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use wildmatch::WildMatch;

use crate::text::read_document;

#[rustfmt::skip]
const INTERPRETERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "source", ".", "python", "pytest", "node", "tsx", "deno", "bun",
    "ruby", "perl", "php", "lua", "Rscript", "bats",
];
/// They run the rest of their line.
const WRAPPERS: &[&str] =
    &["env", "exec", "time", "timeout", "nice", "uv", "poetry", "npx", "run", "!"];
const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
const HERE: [&str; 5] = ["$PWD", "${PWD}", "$(pwd)", "`pwd`", "$(CURDIR)"];
/// Scripts and recipes can call each other in a circle.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
pub struct Programs {
    pub files: BTreeSet<PathBuf>,
    /// The entries of a package.json's `scripts`.
    pub scripts: BTreeSet<String>,
}

impl Programs {
    pub fn run_by(line: &str, folder: &Path) -> Self {
        let mut programs = Self::default();
        programs.add_line(line, folder, 0);
        programs
    }

    fn add_line(&mut self, line: &str, folder: &Path, depth: usize) {
        let mut folder = folder.to_owned();
        let line = HERE.iter().fold(line.to_owned(), |line, here| line.replace(here, "."));
        for command in line.split([';', '&', '|', '\n', '(', ')']).filter(|_| depth < MAX_DEPTH) {
            // Quotes are dropped where the split has fallen between two of them.
            let unquoted = || shlex::split(&command.replace(['"', '\''], ""));
            let words = shlex::split(command).or_else(unquoted).unwrap_or_default();
            let is_prefix = |word: &&String| {
                WRAPPERS.contains(&word.as_str())
                    || word.contains('=')
                    || word.starts_with(|c: char| c.is_ascii_digit())
            };
            let mut words =
                words.iter().filter(|word| !word.starts_with('-')).skip_while(is_prefix);
            let Some(program) = words.next() else { continue };
            let operands: Vec<_> =
                words.filter(|word| !["run", "pipefail"].contains(&word.as_str())).collect();
            let name = program.rsplit('/').next().unwrap_or_default();
            let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            // A shell script is there to be run, however that is spelt, unless it is being linted.
            if !["shellcheck", "shfmt"].contains(&name) {
                let scripts =
                    operands.iter().filter(|it| it.ends_with(".sh") || it.ends_with(".bash"));
                self.files.extend(scripts.flat_map(|it| expand(&folder.join(it))));
            }
            match (name, operands.first()) {
                ("cd", Some(other)) => folder = normal(&folder.join(other)),
                ("make", _) => self.add_recipes(&operands, &folder, depth),
                ("just", _) => {
                    self.files.extend(["justfile", "Justfile"].map(|it| folder.join(it)))
                }
                ("npm" | "pnpm" | "yarn", Some(script)) => self.add_script(script, &folder, depth),
                (_, Some(file))
                    if INTERPRETERS.contains(&name) || INTERPRETERS.contains(&unversioned) =>
                {
                    // It may also be a module, as after `python -m`, or a line, as after `sh -c`.
                    let module = format!("{}.py", file.replace('.', "/"));
                    self.files.extend([file, &module].map(|it| normal(&folder.join(it))));
                    self.add_line(file, &folder, depth + 1);
                }
                _ if program.contains('/') => _ = self.files.insert(normal(&folder.join(program))),
                _ => {}
            }
        }
    }

    fn add_script(&mut self, name: &str, folder: &Path, depth: usize) {
        let text = read_document(&folder.join("package.json")).unwrap_or_default();
        let package: Value = serde_json::from_str(&text).unwrap_or_default();
        for name in ["pre", "", "post"].map(|when| format!("{when}{name}")) {
            self.add_line(
                package["scripts"][&name].as_str().unwrap_or_default(),
                folder,
                depth + 1,
            );
            self.scripts.insert(name);
        }
    }

    fn add_recipes(&mut self, targets: &[&String], folder: &Path, depth: usize) {
        for file in MAKEFILES.map(|name| folder.join(name)) {
            let text = read_document(&file).unwrap_or_default();
            let rules = Rule::all_in(&text);
            let mut wanted: Vec<_> = targets.iter().map(|it| it.as_str()).collect();
            if wanted.is_empty() {
                let mut names = rules.iter().flat_map(|rule| rule.targets.split_whitespace());
                wanted.extend(names.find(|name| !name.starts_with('.')));
            }
            let mut made = BTreeSet::new();
            while let Some(target) = wanted.pop() {
                let makes = |rule: &&Rule| rule.targets.split_whitespace().any(|it| it == target);
                let is_new = made.insert(target);
                for rule in rules.iter().filter(|rule| is_new && makes(rule)) {
                    wanted.extend(rule.prerequisites.split_whitespace());
                    rule.recipe.iter().for_each(|line| self.add_line(line, folder, depth + 1));
                }
            }
            self.files.insert(file);
        }
    }
}

/// A makefile's.
struct Rule<'a> {
    targets: &'a str,
    prerequisites: &'a str,
    recipe: Vec<&'a str>,
}

impl<'a> Rule<'a> {
    fn all_in(makefile: &'a str) -> Vec<Self> {
        let mut rules: Vec<Self> = Vec::new();
        for line in makefile.lines().filter(|line| !line.starts_with('#')) {
            match (line.strip_prefix('\t'), line.split_once(':')) {
                (Some(command), _) if let Some(rule) = rules.last_mut() => {
                    rule.recipe.push(command.trim_start_matches(['@', '-']))
                }
                (None, Some((targets, prerequisites))) if !line.contains('=') => {
                    rules.push(Self { targets, prerequisites, recipe: Vec::new() })
                }
                _ => {}
            }
        }
        rules
    }
}

/// The files that exist, and whose names fit the last part of `pattern`.
fn expand(pattern: &Path) -> Vec<PathBuf> {
    let name = WildMatch::new(&pattern.file_name().unwrap_or_default().to_string_lossy());
    let entries = pattern.parent().into_iter().flat_map(Path::read_dir).flatten().flatten();
    let fitting = entries.filter(|it| name.matches(&it.file_name().to_string_lossy()));
    fitting.map(|it| normal(&it.path())).collect()
}

/// As layers spell it, where it exists.
fn normal(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.components().collect())
}
