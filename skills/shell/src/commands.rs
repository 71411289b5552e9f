//! Commands that bashkit would accept, and not carry out as asked.

use bashkit::{Builtin, BuiltinContext, ExecResult, Result, async_trait, normalize_path};

/// WASI has no file modes, and a `chmod` that seemed to work would mislead.
pub struct Chmod;

#[async_trait]
impl Builtin for Chmod {
    async fn execute(&self, _: BuiltinContext<'_>) -> Result<ExecResult> {
        Ok(ExecResult::err("chmod: file modes cannot be changed here; scripts run without it\n", 1))
    }
}

/// Bashkit's own `mv` ignores flags, so `mv -n` would replace what it was told to keep.
pub struct Move;

#[async_trait]
impl Builtin for Move {
    async fn execute(&self, context: BuiltinContext<'_>) -> Result<ExecResult> {
        let failed = |why: String| Ok(ExecResult::err(format!("mv: {why}\n"), 1));
        let (mut paths, mut keeps, mut words) = (Vec::new(), false, context.args.iter());
        while let Some(word) = words.next() {
            match word.as_str() {
                "--" => paths.extend(&mut words),
                "-n" | "--no-clobber" => keeps = true,
                "-f" | "--force" | "-v" | "--verbose" => {}
                flag if flag.starts_with('-') => return failed(format!("{flag} is not supported")),
                _ => paths.push(word),
            }
        }
        let [sources @ .., _, target] = &paths[..] else {
            return failed("give a source and a target".into());
        };
        let full = |path: &str| normalize_path(&context.cwd.join(path));
        let into_folder =
            context.fs.stat(&full(target)).await.is_ok_and(|it| it.file_type.is_dir());
        let is_file = context.fs.stat(&full(paths[0])).await.is_ok_and(|it| !it.file_type.is_dir());
        if !into_folder && (!sources.is_empty() || (is_file && target.ends_with('/'))) {
            return failed(format!("{target} is not a folder"));
        }
        for source in &paths[..paths.len() - 1] {
            let (from, mut to) = (full(source), full(target));
            to.extend(from.file_name().filter(|_| into_folder));
            let is_kept = keeps && context.fs.lstat(&to).await.is_ok();
            if !is_kept && let Err(error) = context.fs.rename(&from, &to).await {
                return failed(format!("cannot move {source}: {error}"));
            }
        }
        Ok(ExecResult::ok(""))
    }
}
