//! Checks that imports among the modules of `src/` are acyclic, at the top level and among the
//! siblings of each directory. A module and its own descendants may refer to each other.

#![cfg(not(loom))]

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The segments of a path. For a module they are relative to the crate root.
type Segments = Vec<String>;
/// Pairs of a module and a path that has been resolved in it.
type Resolutions = BTreeSet<(Segments, Segments)>;
type Graph = BTreeMap<Segments, BTreeSet<Segments>>;

/// The paths that one module's source mentions, as written.
#[derive(Default)]
struct Module {
    paths: Vec<Segments>,
    /// Maps each name that a `use` declaration binds to its path.
    imports: BTreeMap<String, Segments>,
}

#[derive(Default)]
struct Crate {
    modules: BTreeMap<Segments, Module>,
}

fn append(prefix: &[String], segment: impl ToString) -> Segments {
    [prefix, &[segment.to_string()]].concat()
}

fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

impl Module {
    /// Records each leaf of the comma-separated use trees in `tokens`.
    fn parse_use_trees(&mut self, prefix: &[String], tokens: &[TokenTree]) {
        for tree in tokens.split(|token| is_punct(token, ',')).filter(|tree| !tree.is_empty()) {
            let mut path = prefix.to_vec();
            let mut alias = None;
            for token in tree {
                match token {
                    TokenTree::Ident(ident) if ident == "as" => {
                        alias = tree.last().map(ToString::to_string);
                        break;
                    }
                    TokenTree::Ident(ident) if ident == "self" && !path.is_empty() => {}
                    TokenTree::Ident(ident) => path.push(ident.to_string()),
                    TokenTree::Group(group) => {
                        self.parse_use_trees(&path, &Vec::from_iter(group.stream()));
                        path.clear();
                    }
                    _ if is_punct(token, '*') => path.push("*".into()),
                    _ => {}
                }
            }
            if let Some(name) = alias.or_else(|| path.last().cloned()) {
                self.imports.insert(name, path.clone());
                self.paths.push(path);
            }
        }
    }
}

impl Crate {
    /// Adds the source file whose path relative to `src/` is `file_name`.
    fn add_file(&mut self, file_name: &str, source: &str) {
        let segments = file_name.trim_end_matches(".rs").split('/').map(String::from);
        let name = Vec::from_iter(segments.filter(|segment| segment != "mod" && segment != "lib"));
        self.parse_tokens(&name, source.parse().expect(file_name));
    }

    fn add_directory(&mut self, root: &Path, directory: &Path) {
        for entry in fs::read_dir(directory).unwrap() {
            let path = entry.unwrap().path();
            if path.is_dir() {
                self.add_directory(root, &path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let file_name = path.strip_prefix(root).unwrap().to_str().unwrap();
                self.add_file(file_name, &fs::read_to_string(&path).unwrap());
            }
        }
    }

    /// Records the paths in `stream`, including those in macro invocations and inline modules.
    fn parse_tokens(&mut self, name: &Segments, stream: TokenStream) {
        use TokenTree::{Group, Ident};
        let tokens = Vec::from_iter(stream);
        let mut rest = tokens.as_slice();
        loop {
            let module = self.modules.entry(name.clone()).or_default();
            rest = match rest {
                [] => return,
                [Ident(keyword), Group(visibility), tail @ ..]
                    if keyword == "pub" && visibility.delimiter() == Delimiter::Parenthesis =>
                {
                    tail
                }
                [Ident(keyword), Ident(child), Group(body), tail @ ..] if keyword == "mod" => {
                    self.parse_tokens(&append(name, child), body.stream());
                    tail
                }
                [Ident(keyword), tail @ ..] if keyword == "use" && !is_punct(&tail[0], '<') => {
                    let end = tail.iter().position(|token| is_punct(token, ';')).unwrap();
                    module.parse_use_trees(&[], &tail[..end]);
                    &tail[end..]
                }
                [Ident(first), tail @ ..] => {
                    let (mut path, mut tail) = (vec![first.to_string()], tail);
                    while let [left, right, Ident(segment), remainder @ ..] = tail
                        && is_punct(left, ':')
                        && is_punct(right, ':')
                    {
                        path.push(segment.to_string());
                        tail = remainder;
                    }
                    if path.len() > 1 {
                        module.paths.push(path);
                    }
                    tail
                }
                [Group(group), tail @ ..] => {
                    self.parse_tokens(name, group.stream());
                    tail
                }
                [_, tail @ ..] => tail,
            };
        }
    }

    /// Records in `seen` each module that `path` passes through when it is resolved in `scope`.
    /// Follows re-exports, so that a parent's `use` cannot hide a dependency between its children.
    fn resolve_path(&self, scope: &Segments, path: &[String], seen: &mut Resolutions) {
        // A module can import one of its own items, as a macro's body does.
        if !seen.insert((scope.clone(), path.to_vec())) {
            return;
        }
        let [first, rest @ ..] = path else { return };
        let (child, imports) = (append(scope, first), &self.modules[scope].imports);
        match first.as_str() {
            "crate" => self.resolve_path(&Vec::new(), rest, seen),
            "self" => self.resolve_path(scope, rest, seen),
            "super" => self.resolve_path(&scope[..scope.len() - 1].to_vec(), rest, seen),
            "*" => {
                for import in imports.values().filter(|import| import.last() != Some(first)) {
                    self.resolve_path(scope, import, seen);
                }
            }
            _ if self.modules.contains_key(&child) => self.resolve_path(&child, rest, seen),
            _ => {
                if let Some(import) = imports.get(first).filter(|import| import[0] != *first) {
                    self.resolve_path(scope, &[import, rest].concat(), seen);
                }
            }
        }
    }

    /// Returns the dependencies between siblings, each including its descendants.
    fn build_graph(&self) -> Graph {
        let mut graph = Graph::new();
        for (name, module) in &self.modules {
            let mut seen = Resolutions::new();
            module.paths.iter().for_each(|path| self.resolve_path(name, path, &mut seen));
            for (target, _) in seen {
                if let Some(depth) = name.iter().zip(&target).position(|(from, to)| from != to) {
                    let dependencies = graph.entry(name[..=depth].to_vec()).or_default();
                    dependencies.insert(target[..=depth].to_vec());
                }
            }
        }
        graph
    }
}

/// Returns a shortest cycle, formatted as `a -> b -> a`, or `None` if `graph` is acyclic.
fn find_cycle(graph: &Graph) -> Option<String> {
    let mut routes = Vec::from_iter(graph.keys().map(|start| vec![start]));
    let mut visited = BTreeSet::new();
    while !routes.is_empty() {
        for route in std::mem::take(&mut routes) {
            for next in graph.get(route[route.len() - 1]).into_iter().flatten() {
                let extended = [route.as_slice(), &[next]].concat();
                if next == route[0] {
                    let names = Vec::from_iter(extended.iter().map(|name| name.join("::")));
                    return Some(names.join(" -> "));
                }
                if visited.insert((route[0], next)) {
                    routes.push(extended);
                }
            }
        }
    }
    None
}

fn find_cycle_in_files(files: &[(&str, &str)]) -> Option<String> {
    let mut parsed = Crate::default();
    parsed.add_file("lib.rs", "");
    files.iter().for_each(|(file_name, source)| parsed.add_file(file_name, source));
    find_cycle(&parsed.build_graph())
}

#[test]
fn source_modules_have_no_import_cycle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut parsed = Crate::default();
    parsed.add_directory(&root, &root);
    let graph = parsed.build_graph();
    assert!(graph[&vec!["api".to_owned()]].contains(&vec!["pool".to_owned()]));
    assert_eq!(find_cycle(&graph), None);
}

#[test]
fn top_level_cycle_is_detected_in_each_path_syntax() {
    for source in [
        "use crate::a::A;",
        "use super::a as other;",
        "use crate::{c::C, a::{self, inner::*}};",
        "fn run() { assert!(crate::a::check()); }",
        "mod inner { use super::super::a::A; }",
        "use crate::Reexported;",
    ] {
        let files = [
            ("lib.rs", "pub use a::A as Reexported;"),
            ("a/mod.rs", ""),
            ("a/inner.rs", "use crate::b::B;"),
            ("b.rs", source),
            ("c.rs", ""),
        ];
        assert_eq!(find_cycle_in_files(&files).as_deref(), Some("a -> b -> a"), "{source}");
    }
}

#[test]
fn sibling_cycle_is_detected_through_parent_reexport() {
    for source in ["use super::a::A;", "use super::A;", "use super::*;", "use crate::p::A;"] {
        let files = [
            ("p/mod.rs", "pub use a::A;"),
            ("p/a.rs", "use super::b::B;"),
            ("p/b.rs", "use crate::p::c::C;"),
            ("p/c.rs", source),
        ];
        let expected = "p::a -> p::b -> p::c -> p::a";
        assert_eq!(find_cycle_in_files(&files).as_deref(), Some(expected), "{source}");
    }
}

#[test]
fn parent_references_comments_and_visibility_are_not_cycles() {
    let files = [
        ("p/mod.rs", "use {a::A, crate::p::P}; pub struct P;"),
        ("p/a.rs", "use super::{P, b::B};"),
        ("p/b.rs", "/// [`super::a::A`]\npub(in crate::p::a) const B: &str = \"super::a::A\";"),
    ];
    assert_eq!(find_cycle_in_files(&files), None);
}
