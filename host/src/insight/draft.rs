//! A procedure that keeps succeeding, as a first `SKILL.md`.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;

use crate::error::usage;
use crate::memory::Case;

const LEAST_SUCCESSES: usize = 3;

/// From cases with like goals, the nearest first.
pub fn draft_skill(name: &str, cases: &[Case]) -> Result<String> {
    crate::skills::check_name(name).map_err(|why| usage!("{why}"))?;
    let good: Vec<_> = cases.iter().filter(|it| it.succeeded).collect();
    if good.len() < LEAST_SUCCESSES || good.len() * 2 <= cases.len() {
        return Err(usage!(
            "{} of {} such runs succeeded. A draft takes {LEAST_SUCCESSES} successes, and more of those than failures",
            good.len(),
            cases.len()
        ));
    }
    let best = good.iter().min_by_key(|it| it.failures.len()).expect("there are several");
    let one_line = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let shared = best.tools.iter().filter(|tool| good.iter().all(|it| it.tools.contains(tool)));
    let lessons: BTreeSet<_> = cases.iter().flat_map(|it| &it.lessons).collect();
    let sections: [(&str, Vec<String>); 3] = [
        (
            "Steps",
            (1..)
                .zip(&best.plan)
                .map(|(number, task)| format!("{number}. {}", one_line(task)))
                .collect(),
        ),
        ("Tools that each success used", shared.map(|tool| format!("- `{tool}`")).collect()),
        (
            "What has gone wrong",
            lessons.iter().take(10).map(|it| format!("- {}", one_line(it))).collect(),
        ),
    ];
    let sections = sections
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(title, lines)| format!("\n## {title}\n\n{}\n", lines.join("\n")));
    Ok(format!(
        "---\nname: {name}\ndescription: {}\n---\n\nA model-written draft, from {} successful runs. Read and edit it before you install it.\n{}",
        json!(format!("Use for goals like: {}", one_line(&crate::text::excerpt(&best.goal, 300)))),
        good.len(),
        sections.collect::<String>(),
    ))
}
