//! A workflow as a Mermaid flowchart.

use std::fmt::Write;

use super::action::{Action, Work};
use super::definition::{DONE, Ending, FAILED, Part, Workflow};
use crate::text::excerpt;

const LABEL_BYTES: usize = 60;

pub fn mermaid(file: &Workflow) -> String {
    let mut chart = String::from("flowchart TD\n");
    for (index, name) in file.parts().enumerate() {
        let prefix = format!("w{index}");
        name.inspect(|name| _ = writeln!(chart, "  subgraph {prefix}[{}]", label(&[name])));
        draw_part(&mut chart, file.part(name), &prefix);
        name.inspect(|_| chart += "  end\n");
    }
    chart
}

/// Nodes are numbered, since a step may be called `end` or have a dot in its name.
fn draw_part(chart: &mut String, part: Part, prefix: &str) {
    let id = |name: &str| match part.steps.get_index_of(name) {
        Some(index) => format!("{prefix}s{index}"),
        None => format!("{prefix}{name}"),
    };
    _ = writeln!(chart, "  {prefix}start((start)) --> {}", id(part.start));
    for (name, step) in part.steps {
        draw_work(chart, &id(name), name, &step.work);
    }
    for end in [DONE, FAILED] {
        if part.steps.values().flat_map(|step| &step.next).any(|it| it.to == end) {
            _ = writeln!(chart, "  {}([{end}])", id(end));
        }
    }
    for (name, step) in part.steps {
        for it in &step.next {
            let on = (it.on != Ending::Success).then(|| it.on.to_string());
            let arrow = if on.is_some() { "-.->" } else { "-->" };
            let words: Vec<_> =
                on.into_iter().chain(it.when.as_ref().map(ToString::to_string)).collect();
            let words = if words.is_empty() {
                String::new()
            } else {
                format!("|{}|", label(&[&words.join(": ")]))
            };
            _ = writeln!(chart, "  {} {arrow}{words} {}", id(name), id(&it.to));
        }
    }
}

fn draw_work(chart: &mut String, id: &str, name: &str, work: &Work) {
    let (open, detail, close) = match &work.action {
        Action::Agent(step) => ("(", format!("agent {}", step.agent), ")"),
        Action::Tool(step) => ("[", step.tool.clone().unwrap_or("a tool".into()), "]"),
        Action::Approval(_) => ("{{", "a person".into(), "}}"),
        Action::Workflow(step) => ("[[", format!("workflow {}", step.workflow), "]]"),
        Action::Parallel(step) => {
            _ = writeln!(chart, "  subgraph {id}[{}]", label(&[&format!("{name}, in parallel")]));
            step.body
                .iter()
                .for_each(|body| draw_work(chart, &format!("{id}b"), "each item", body));
            for (index, (name, branch)) in step.branches.iter().enumerate() {
                draw_work(chart, &format!("{id}b{index}"), name, &branch.work);
                for need in branch.depends_on.iter().filter_map(|it| step.branches.get_index_of(it))
                {
                    _ = writeln!(chart, "  {id}b{need} --> {id}b{index}");
                }
            }
            return *chart += "  end\n";
        }
    };
    _ = writeln!(chart, "  {id}{open}{}{close}", label(&[name, &detail]));
}

fn label(lines: &[&str]) -> String {
    let escape = |c: char| match c {
        '"' | '#' | '<' | '>' | '&' | '`' | '|' => format!("#{};", u32::from(c)),
        c if c.is_control() => " ".into(),
        c => c.into(),
    };
    let line = |text: &&str| {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let cut = excerpt(&text, LABEL_BYTES);
        cut.split_inclusive('…').next().unwrap_or_default().chars().map(escape).collect::<String>()
    };
    format!("\"{}\"", lines.iter().map(line).collect::<Vec<_>>().join("<br>"))
}
