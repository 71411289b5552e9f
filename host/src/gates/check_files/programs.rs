//! The files that a line for `sh` runs, as opposed to those that it only reads.
//!
//! A script's own text is not followed, since that also runs the very code that is under test.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;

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
        for command in line.split([';', '&', '|', '\n', '(', ')']).filter(|_| depth < MAX_DEPTH) {
            // Quotes are dropped where the split has fallen between two of them.
            let unquoted = || shlex::split(&command.replace(['"', '\''], ""));
            let words = shlex::split(command).or_else(unquoted).unwrap_or_default();
            let is_prefix = |word: &&String| {
                WRAPPERS.contains(&word.as_str())
                    || word.contains('=')
                    || word.parse::<f64>().is_ok()
            };
            let mut words =
                words.iter().filter(|word| !word.starts_with('-')).skip_while(is_prefix);
            let Some(program) = words.next() else { continue };
            let operands: Vec<_> = words.filter(|word| *word != "run").collect();
            let name = program.rsplit('/').next().unwrap_or_default();
            let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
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
            let (text, mut is_wanted) = (read_document(&file).unwrap_or_default(), false);
            for line in text.lines() {
                match (line.strip_prefix('\t'), line.split_once(':')) {
                    (Some(recipe), _) if is_wanted => {
                        self.add_line(recipe.trim_start_matches(['@', '-']), folder, depth + 1)
                    }
                    (None, Some((name, _))) => {
                        is_wanted = targets.iter().any(|it| *it == name.trim())
                    }
                    _ => {}
                }
            }
            self.files.insert(file);
        }
    }
}

/// As layers spell it, where it exists.
fn normal(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.components().collect())
}
