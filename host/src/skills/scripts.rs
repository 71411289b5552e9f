//! Which of a skill's scripts the sandbox can run. This reads text, so it is advice and no guard.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

const STANDARD_MODULES: &str = include_str!("python-modules.txt");
/// In the standard library, and missing or useless under WASI.
const UNUSABLE_MODULES: &str = "bz2 ctypes curses ftplib imaplib lzma multiprocessing smtplib socket ssl \
    subprocess threading tkinter webbrowser zoneinfo urllib.request http.client http.server concurrent.futures";
const NATIVE_PROGRAMS: &str = "apt apt-get aws az brew cargo curl docker ffmpeg gcc gcloud gh git go java kubectl \
    make node npm npx pandoc pip pip3 pnpm python python3 ruby ssh terraform uv wget yarn";
const OTHER_LANGUAGES: [&str; 12] =
    ["js", "mjs", "cjs", "ts", "rb", "pl", "php", "ps1", "bat", "go", "swift", "r"];

/// The skill that runs a script, by the script's extension.
pub fn interpreter(script: &str) -> Option<&'static str> {
    match Path::new(script).extension()?.to_str()? {
        "py" => Some("python"),
        "sh" | "bash" => Some("shell"),
        _ => None,
    }
}

/// Each script that will not run, with the reason. `python` holds the modules that its packages
/// provide, and is `None` if it is not installed.
pub fn obstacles(
    files: &BTreeMap<&str, &[u8]>,
    python: Option<&BTreeSet<String>>,
) -> Vec<(String, String)> {
    let own: BTreeSet<&str> = files
        .keys()
        .flat_map(|path| path.split('/'))
        .map(|it| it.trim_end_matches(".py"))
        .collect();
    let obstacle = |(path, bytes): (&&str, &&[u8])| {
        let text = String::from_utf8_lossy(bytes);
        let extension = Path::new(path).extension()?.to_str()?;
        let why = match interpreter(path) {
            Some("python") => python_obstacle(&text, &own, python)?,
            Some(_) => shell_obstacle(&text)?,
            None if path.contains("scripts/") && OTHER_LANGUAGES.contains(&extension) => {
                "only Python and bash run here".into()
            }
            None => return None,
        };
        Some((path.to_string(), why))
    };
    files.iter().filter_map(obstacle).collect()
}

fn python_obstacle(
    source: &str,
    own: &BTreeSet<&str>,
    packages: Option<&BTreeSet<String>>,
) -> Option<String> {
    let imported: BTreeSet<&str> = source.lines().flat_map(imports).collect();
    let is_in = |list: &str, module: &str| list.split_whitespace().any(|it| it == module);
    let top = |module: &&'_ str| module.split('.').next().unwrap_or_default().to_owned();
    let unusable: Vec<_> = imported
        .iter()
        .filter(|it| is_in(UNUSABLE_MODULES, it) || is_in(UNUSABLE_MODULES, &top(it)))
        .copied()
        .collect();
    let is_missing = |it: &String| {
        !is_in(STANDARD_MODULES, it)
            && !own.contains(it.as_str())
            && packages.is_none_or(|all| !all.contains(it))
    };
    let missing: Vec<_> =
        imported.iter().map(top).filter(is_missing).collect::<BTreeSet<_>>().into_iter().collect();
    match (&unusable[..], &missing[..], packages) {
        ([_, ..], ..) => {
            Some(format!("it imports {}, which cannot work in the sandbox", unusable.join(", ")))
        }
        (_, [_, ..], _) => Some(format!(
            "it imports {}. If that is pure Python: tackroom skill add python --with PACKAGE",
            missing.join(", ")
        )),
        (.., None) => Some("Python is not installed: tackroom skill add python".into()),
        _ => None,
    }
}

fn imports(line: &str) -> Vec<&str> {
    let code = line.split('#').next().unwrap_or_default().trim();
    let names = match (code.strip_prefix("import "), code.strip_prefix("from ")) {
        (Some(list), _) => {
            list.split(',').filter_map(|it| it.split(" as ").next()).map(str::trim).collect()
        }
        (_, Some(rest)) => {
            rest.split_once(" import").map(|(module, _)| module.trim()).into_iter().collect()
        }
        _ => Vec::new(),
    };
    let is_module = |name: &&str| {
        name.split('.')
            .all(|it| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    names.into_iter().filter(is_module).collect()
}

fn shell_obstacle(source: &str) -> Option<String> {
    let code = source.lines().filter(|line| !line.trim_start().starts_with('#'));
    let commands =
        code.flat_map(|line| line.split(['|', ';', '&', '(', '`'])).filter_map(|command| {
            command
                .split_whitespace()
                .find(|word| !["if", "then", "do", "else", "!", "exec", "sudo"].contains(word))
        });
    let native: BTreeSet<_> = commands
        .filter(|it| NATIVE_PROGRAMS.split_whitespace().any(|known| known == *it))
        .collect();
    (!native.is_empty()).then(|| {
        format!(
            "it runs {}, and the sandbox has no native programs",
            Vec::from_iter(native).join(", ")
        )
    })
}
