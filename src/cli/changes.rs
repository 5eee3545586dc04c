//! What one version of a mirror changes against another, for `diff` and `approve`. A Secret's data is never shown.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use similar::TextDiff;

use super::{
    colour::{Colour, Palette},
    output,
};
use crate::{
    api::{DeletionPolicy, InstanceMirrorSpec, MirrorObject, ObjectId, VolumeClaimPolicy},
    render::manifest,
    runtime::text,
};

/// After this long a diff is coarser, and still right.
const EFFORT: Duration = Duration::from_secs(1);

/// The changes, ready to print. `old` is what runs, and `new` may be a tombstone. Empty if nothing changes.
pub fn between(
    old: Option<&InstanceMirrorSpec>,
    new: &InstanceMirrorSpec,
    palette: Palette,
) -> anyhow::Result<Vec<String>> {
    let mut pairs = BTreeMap::<_, [Option<&MirrorObject>; 2]>::new();
    let key = |object: &MirrorObject| {
        let id = ObjectId::of(&object.manifest.value());
        (id.kind.clone(), id.name.clone(), id.group().to_owned())
    };
    for object in old.iter().flat_map(|old| &old.objects) {
        pairs.entry(key(object)).or_default()[0] = Some(object);
    }
    for object in new.objects.iter().filter(|_| new.removal.is_none()) {
        pairs.entry(key(object)).or_default()[1] = Some(object);
    }

    let mut changes = if new.removal.is_none() { settings(old, new) } else { Vec::new() };
    for ((kind, name, _), [before, after]) in pairs.into_iter().filter(|(_, [before, after])| before != after) {
        let title = |verb: &str| palette.paint(Colour::Bold, text::line(&format!("{verb} {kind}/{name}"), 1024));
        let (verb, marks) = match (before, after) {
            (Some(before), Some(after)) if secret(before) == secret(after) => ("changed", ["(unchanged)"; 2]),
            (Some(_), Some(_)) => ("changed", ["(hidden)", "(changed)"]),
            (None, _) => ("created", ["(hidden)"; 2]),
            (_, None) => {
                changes.push(title(if is_kept(&kind, new) { "left behind" } else { "deleted" }));
                continue;
            }
        };
        let lines = unified(&shown(before, marks[0])?, &shown(after, marks[1])?, palette);
        changes.push(format!("{}\n{lines}", title(verb)));
    }
    Ok(changes)
}

/// What a member does not delete.
fn is_kept(kind: &str, new: &InstanceMirrorSpec) -> bool {
    let retained = kind == "PersistentVolumeClaim" && new.volume_claim_policy == VolumeClaimPolicy::Retain;
    retained || new.removal == Some(DeletionPolicy::Orphan) || matches!(kind, "Namespace" | "CustomResourceDefinition")
}

/// What the digest covers besides the objects. A new mirror is compared with the defaults.
fn settings(old: Option<&InstanceMirrorSpec>, new: &InstanceMirrorSpec) -> Vec<String> {
    let plain = InstanceMirrorSpec { roles: new.roles.clone(), ..InstanceMirrorSpec::default() };
    let of = |spec: &InstanceMirrorSpec| {
        [
            ("roles", spec.roles.join(",")),
            ("adopt", spec.adopt.to_string()),
            ("replaceImmutable", spec.replace_immutable.to_string()),
            ("volumeClaimPolicy", format!("{:?}", spec.volume_claim_policy)),
        ]
    };
    let changed = of(old.unwrap_or(&plain)).into_iter().zip(of(new)).filter(|(old, new)| old != new);
    changed.map(|((field, old), (_, new))| text::line(&format!("changed {field}: {old} -> {new}"), 4096)).collect()
}

/// A Secret's data as far as a mirror has it: the companion's name is a hash of it.
fn secret(object: &MirrorObject) -> Option<Value> {
    let manifest = object.manifest.value();
    manifest::is_secret(&manifest).then(|| json!([object.secret, manifest["data"], manifest["stringData"]]))
}

fn shown(object: Option<&MirrorObject>, mark: &str) -> anyhow::Result<String> {
    let Some(object) = object else { return Ok(String::new()) };
    let mut manifest = object.manifest.value();
    if let (true, Some(fields)) = (manifest::is_secret(&object.manifest.value()), manifest.as_object_mut()) {
        fields.remove("stringData");
        fields.insert("data".to_owned(), mark.into());
    }
    let role = object.role.iter().map(|role| format!("# role: {role:?}\n"));
    let purpose = object.purpose.iter().map(|purpose| format!("# purpose: {purpose:?}\n"));
    let hook = object.hook.iter().map(|h| format!("# hook: {:?}, weight {}, of {:?}\n", h.events, h.weight, h.release));
    Ok(role.chain(purpose).chain(hook).chain([output::yaml(&manifest)?]).collect())
}

/// A unified diff with no file names. Nothing is cut: a reviewer must see it all.
pub fn unified(old: &str, new: &str, palette: Palette) -> String {
    let diff = TextDiff::configure().timeout(EFFORT).diff_lines(old, new).unified_diff().to_string();
    let paint = |line: &str| {
        let line = text::line(line, usize::MAX);
        match line.chars().next() {
            Some('+') => palette.paint(Colour::Green, line),
            Some('-') => palette.paint(Colour::Red, line),
            _ => line,
        }
    };
    diff.lines().map(paint).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mirror(objects: &[(&str, Value)]) -> InstanceMirrorSpec {
        let objects = objects.iter().map(|(kind, data)| {
            MirrorObject::new(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "a"}, "data": data}))
        });
        InstanceMirrorSpec { objects: objects.collect(), ..InstanceMirrorSpec::default() }
    }

    fn printed(old: &InstanceMirrorSpec, new: &InstanceMirrorSpec) -> String {
        between(Some(old), new, Palette::default()).unwrap().join("\n")
    }

    #[test]
    fn data_written_into_a_secret_is_hidden_too() {
        let text = printed(&mirror(&[("Secret", json!({"k": "b2xk"}))]), &mirror(&[("Secret", json!({"k": "bmV3"}))]));
        assert!(text.contains("+data: (changed)") && !text.contains("b2xk") && !text.contains("bmV3"), "{text}");
    }

    #[test]
    fn a_manifest_sends_no_control_codes() {
        let text = printed(&mirror(&[]), &mirror(&[("Con\x1bfig", json!({"k": "\x1b[2J\u{9b}\r\u{202e}"}))]));
        assert!(text.starts_with("created Config/a") && !text.contains(['\x1b', '\u{9b}', '\r', '\u{202e}']));
    }

    #[test]
    fn what_a_member_keeps_is_not_called_deleted() {
        let old = mirror(&[("PersistentVolumeClaim", Value::Null), ("Service", Value::Null)]);
        assert_eq!(printed(&old, &mirror(&[])), "left behind PersistentVolumeClaim/a\ndeleted Service/a");
        assert!(!printed(&old, &old.tombstone(DeletionPolicy::Orphan)).contains("deleted"));
        assert_eq!(printed(&old, &old), "");
    }
}
