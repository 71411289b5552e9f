//! Items that depend on each other by id.

use std::collections::HashMap;

use serde_json::Value;

use crate::text::plain;

/// An id, and the ids that it depends on.
pub type Node = (String, Vec<String>);

/// An item's `id` and `depends_on`. One with no id is known by its place, from 1.
pub fn nodes(items: &[Value]) -> Vec<Node> {
    let node = |(index, item): (usize, &Value)| {
        let id = item.get("id").map_or_else(|| (index + 1).to_string(), |id| plain(id).into());
        let needs = item["depends_on"].as_array().into_iter().flatten();
        (id, needs.map(|id| plain(id).into()).collect())
    };
    items.iter().enumerate().map(node).collect()
}

/// Ids become parts of stream names and of paths.
pub fn is_id(id: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    !id.starts_with('.') && (1..=100).contains(&id.len()) && id.chars().all(allowed)
}

/// For each node, the places of those that it depends on.
pub fn dependencies(nodes: &[Node]) -> Result<Vec<Vec<usize>>, String> {
    let mut places = HashMap::new();
    for (place, (id, _)) in nodes.iter().enumerate() {
        if !is_id(id) {
            return Err(format!(
                "the id `{id}` must be a short word of letters, digits, `_` and `-`"
            ));
        } else if places.insert(id, place).is_some() {
            return Err(format!("the id `{id}` is used twice"));
        }
    }
    let resolve = |(id, needs): &Node| {
        let place = |need| {
            places
                .get(need)
                .copied()
                .ok_or_else(|| format!("`{id}` depends on `{need}`, which is not in this list"))
        };
        needs.iter().map(place).collect::<Result<Vec<_>, _>>()
    };
    let needs = nodes.iter().map(resolve).collect::<Result<Vec<_>, _>>()?;

    let mut unmet: Vec<usize> = needs.iter().map(Vec::len).collect();
    let mut dependants = vec![Vec::new(); nodes.len()];
    for (place, needs) in needs.iter().enumerate() {
        needs.iter().for_each(|&need| dependants[need].push(place));
    }
    let mut ready: Vec<usize> = (0..nodes.len()).filter(|&place| unmet[place] == 0).collect();
    while let Some(place) = ready.pop() {
        for &dependant in &dependants[place] {
            unmet[dependant] -= 1;
            ready.extend((unmet[dependant] == 0).then_some(dependant));
        }
    }
    let stuck: Vec<_> = nodes
        .iter()
        .zip(unmet)
        .filter(|(_, unmet)| *unmet > 0)
        .map(|((id, _), _)| id.as_str())
        .collect();
    match stuck[..] {
        [] => Ok(needs),
        _ => Err(format!(
            "a dependency cycle keeps these from starting: {}",
            stuck[..stuck.len().min(20)].join(", ")
        )),
    }
}
