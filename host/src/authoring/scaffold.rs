//! New projects that work as they are.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::error::usage;
use crate::skills::check_name;

/// The WIT that a project may import, by file name.
const WIT_DEPENDENCIES: &[(&str, &str)] =
    &include!(concat!(env!("OUT_DIR"), "/wit_dependencies.rs"));

/// A language that `skill new` and `skill build` know.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
#[expect(missing_docs, reason = "the names say it")]
pub enum Language {
    Rust,
    Python,
    Js,
    Ts,
    C,
}

impl Language {
    /// The file that a project in this language starts from, and is known by.
    pub(super) fn main_file(self) -> &'static str {
        match self {
            Self::Rust => "src/lib.rs",
            Self::Python => "main.py",
            Self::Js => "main.js",
            Self::Ts => "main.ts",
            Self::C => "main.c",
        }
    }

    /// What a tool's world imports. Rust's standard library and `wasip2` bring their own.
    fn imports(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &[],
            Self::Python | Self::C => &["wasi:http/outgoing-handler@0.2.12"],
            Self::Js | Self::Ts => {
                &["wasi:config/store@0.2.0-draft", "wasi:filesystem/preopens@0.2.12"]
            }
        }
    }

    fn sources(self, phase: bool) -> Vec<(&'static str, String)> {
        let cargo = |needs: &str| {
            include_str!("templates/rust/Cargo.toml.in").replace("DEPENDENCIES", needs)
        };
        let prompt = "\"Do the job that your input describes, then call `submit`.\"";
        let js_prompt = ("prompt.js", format!("export const PROMPT = {prompt};\n"));
        let files = ("files.js", include_str!("templates/js/files.js").into());
        let (main, others) = match (self, phase) {
            (Self::Rust, false) => (
                include_str!("templates/rust/tool.rs"),
                vec![
                    ("Cargo.toml", cargo("http = \"1\"\nwasip2 = \"2\"")),
                    ("src/fetch.rs", include_str!("../../../skills/sdk/src/fetch.rs").into()),
                ],
            ),
            (Self::Rust, true) => (
                include_str!("templates/rust/phase.rs"),
                vec![
                    (
                        "Cargo.toml",
                        cargo("serde_json = { version = \"1\", features = [\"preserve_order\"] }"),
                    ),
                    ("src/converse.rs", include_str!("../../../skills/sdk/src/converse.rs").into()),
                    (
                        "src/ground-rules.md",
                        include_str!("../../../skills/sdk/src/ground-rules.md").into(),
                    ),
                ],
            ),
            (Self::Python, false) => (
                include_str!("templates/python/tool.py"),
                vec![("fetch.py", include_str!("templates/python/fetch.py").into())],
            ),
            (Self::Python, true) => (
                include_str!("../../../examples/plan-in-python/main.py"),
                vec![("prompt.py", format!("PROMPT = {prompt}\n"))],
            ),
            (Self::Js, false) => (include_str!("templates/js/tool.js"), vec![files]),
            (Self::Js, true) => (include_str!("templates/js/phase.js"), vec![js_prompt]),
            (Self::Ts, false) => (include_str!("templates/js/tool.ts"), vec![files]),
            (Self::Ts, true) => {
                (include_str!("../../../examples/verify-in-typescript/main.ts"), vec![js_prompt])
            }
            (Self::C, false) => (include_str!("templates/c/tool.c"), Vec::new()),
            (Self::C, true) => (include_str!("templates/c/phase.c"), Vec::new()),
        };
        [(self.main_file(), main.into())].into_iter().chain(others).collect()
    }
}

/// Creates a project in `folder`, which must be new or empty, and is named after it.
pub fn scaffold(folder: &Path, language: Language, phase: bool) -> Result<()> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    check_name(&name).map_err(|why| usage!("{why}"))?;
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(usage!("{} exists, and is not empty", folder.display()));
    }
    let shared: &[_] = match phase {
        true => &[
            ("README.md", include_str!("templates/phase/README.md")),
            ("skill.toml", include_str!("templates/phase/skill.toml")),
            ("wit/skill.wit", include_str!("templates/phase/skill.wit")),
        ],
        false => &[
            ("README.md", include_str!("templates/tool/README.md")),
            ("skill.toml", include_str!("templates/tool/skill.toml")),
            ("wit/skill.wit", include_str!("templates/tool/skill.wit")),
            ("tests.toml", include_str!("templates/tool/tests.toml")),
            ("fixture/poem.txt", "one line\nand another\n"),
        ],
    };
    let imports: String =
        language.imports().iter().map(|it| format!("    import {it};\n")).collect();
    let fill = |text: &str| {
        text.replace("IMPORTS", &imports)
            .replace("SOURCE_FILE", language.main_file())
            .replace("SKILL_NAME", &name)
    };
    let ignored = (".gitignore", "/build\n/target\n/node_modules\n/*.wasm\n__pycache__\n".into());
    for (path, text) in shared
        .iter()
        .map(|(path, text)| (*path, fill(text)))
        .chain(language.sources(phase))
        .chain([ignored])
    {
        write(&folder.join(path), &text)?;
    }
    supply_wit(folder)
}

/// Adds WASI's WIT and ours to a project, unless it has dependencies of its own choosing.
pub(super) fn supply_wit(project: &Path) -> Result<()> {
    let folder = project.join("wit/deps");
    if !folder.exists() {
        WIT_DEPENDENCIES.iter().try_for_each(|(name, text)| write(&folder.join(name), text))?;
    }
    Ok(())
}

pub(super) fn write(path: &Path, content: impl AsRef<[u8]>) -> Result<()> {
    fs::create_dir_all(path.parent().expect("it is in a project"))?;
    Ok(fs::write(path, content)?)
}
