//! What an expression refers to, found without evaluating it.

use cel::common::ast::{EntryExpr, Expr, IdedExpr};

use super::{ENVIRONMENT, functions};

const TYPES: [&str; 10] =
    ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "type", "null_type"];

/// The sorted paths that start at a variable which no macro binds. An unknown function is an error.
pub fn paths(expression: &IdedExpr) -> Result<Vec<Vec<String>>, String> {
    let mut found = Vec::new();
    visit(expression, &TYPES, &mut found)?;
    found.sort();
    found.dedup();
    Ok(found)
}

fn visit(node: &IdedExpr, bound: &[&str], found: &mut Vec<Vec<String>>) -> Result<(), String> {
    if let Some(path) = path(node) {
        found.extend((!bound.contains(&path[0].as_str())).then_some(path));
        return Ok(());
    }
    let mut bound = bound.to_vec();
    let children: Vec<&IdedExpr> = match &node.expr {
        Expr::Select(select) => vec![&select.operand],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => map.entries.iter().flat_map(|it| parts(&it.expr)).collect(),
        Expr::Comprehension(it) => {
            visit(&it.iter_range, &bound, found)?;
            bound.extend(
                [&it.iter_var, &it.accu_var].into_iter().chain(&it.iter_var2).map(|it| &**it),
            );
            vec![&it.accu_init, &it.loop_cond, &it.loop_step, &it.result]
        }
        Expr::Call(call) => {
            let (name, target) = (&call.func_name, call.target.as_deref());
            let is_known = |name: &str| ENVIRONMENT.function(name).is_some();
            // In `lists.range(3)`, `lists` is no variable.
            let is_qualified =
                target.and_then(path).is_some_and(|it| is_known(&format!("{}.{name}", it[0])));
            let is_operator = !name.starts_with(char::is_alphabetic) || name.contains('.');
            let is_lazy = ["or", "orValue"].contains(&&**name);
            if !(is_qualified
                || is_operator
                || is_lazy
                || is_known(name)
                || functions::NAMES.contains(&&**name))
            {
                return Err(format!("there is no function {name}()"));
            }
            target.filter(|_| !is_qualified).into_iter().chain(&call.args).collect()
        }
        _ => Vec::new(),
    };
    children.into_iter().try_for_each(|child| visit(child, &bound, found))
}

fn parts(entry: &EntryExpr) -> Vec<&IdedExpr> {
    match entry {
        EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
        EntryExpr::StructField(field) => vec![&field.value],
    }
}

fn path(node: &IdedExpr) -> Option<Vec<String>> {
    match &node.expr {
        Expr::Ident(name) => Some(vec![name.clone()]),
        Expr::Select(select) if !select.test => {
            Some([path(&select.operand)?, vec![select.field.clone()]].concat())
        }
        _ => None,
    }
}
