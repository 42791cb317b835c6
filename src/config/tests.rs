use std::fs;
use std::path::Path;

use super::slurm_conf::SlurmConf;
use super::{Config, ConfigError};
use crate::domain::energy::Policy;
use crate::slurm::release::Release;

fn parse(text: &str) -> Result<Config, String> {
    Config::parse(text, Path::new("ratio.toml")).map_err(|error| error.to_string())
}

#[test]
fn an_error_names_file_line_and_key() {
    let cases = [
        ("\n[attribution]\nrule = \"fair\"", "ratio.toml, line 3, at `rule`: unknown variant `fair`"),
        ("[model]\ncore_watts = 3", "ratio.toml, line 2, at `core_watts`: unknown field"),
        ("[[node]]\nnames = \"a\"\nmodel.core-watts = -3", "line 3, at `model.core-watts`: must be from 0"),
        ("[[node]]\nnames = \"a[\"", "line 2, at `names`: the host list has an unmatched bracket"),
        ("[[tags.rule]]\ntags = \"ra:7\"", "line 2, at `tags`: ra:7 is above 1"),
        ("[service]\naddress = \"ctl\"", "line 2, at `address`: must be host:port"),
        ("[service]\naddress = \"http://ctl:6830\"", "line 2, at `address`: must be host:port"),
        ("[service]\nstate-dir = \"~/ratio\"", "line 2, at `state-dir`: must be a path that begins with /"),
        ("[record", "line 1, at `[record`"),
    ];
    for (text, expected) in cases {
        let error = parse(text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn node_groups_override_single_keys() {
    let config = parse(
        "[model]\ncore-watts = 5\ngpu-watts = 300\n\
         [[node]]\nnames = \"cn[1-2]\"\nmodel.core-watts = 8\n\
         [[node]]\nnames = \"cn2\"\nattribution.rule = \"time\"",
    )
    .unwrap();
    let node = config.node("cn2");
    assert_eq!((node.model.core_watts, node.model.gpu_watts, node.attribution.rule), (Some(8.0), 300.0, Policy::Time));
    assert_eq!(config.node("cn3").model.core_watts, Some(5.0));
}

#[test]
fn a_node_can_have_a_ceiling_of_its_own() {
    let config =
        parse("sensors.max-node-watts = 900\n[[node]]\nnames = 'gpu1'\nsensors.max-node-watts = 12000").unwrap();
    assert_eq!(["cn1", "gpu1"].map(|node| config.node(node).sensors.max_node_watts), [Some(900.0), Some(12_000.0)]);
    assert_eq!(parse("").unwrap().node("cn1").sensors.max_node_watts, None);
    assert!(parse("sensors.max-node-watts = 0").unwrap_err().contains("must be from 1 to 1000000 watts"));
}

#[test]
fn a_bad_file_gives_way_to_the_last_good_one() {
    let folder = tempfile::tempdir().unwrap();
    let (path, copy) = (folder.path().join("ratio.toml"), folder.path().join("last-good.toml"));
    let load = |text: &str| {
        fs::write(&path, text).unwrap();
        Config::load_or_last_good(&path, &copy).attribution.rule
    };
    assert_eq!(load("nonsense"), Policy::Activity);
    assert_eq!(load("\u{feff}[attribution]\r\nrule = \"time\"\r\n"), Policy::Time);
    assert_eq!(load("nonsense"), Policy::Time);
}

#[test]
fn settings_are_unicode_and_only_a_comment_may_be_in_another_encoding() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let load = |bytes: &[u8]| {
        fs::write(&file, bytes).unwrap();
        Config::load(file.path()).map(|config| config.attribution.rule).map_err(|error| error.to_string())
    };
    assert_eq!(load(b"[attribution]\nrule = \"time\" # J\xfcrgen\n"), Ok(Policy::Time));
    let garbled = load(b"[service]\nstate-dir = \"/srv/\xe9nergie\"\n").unwrap_err();
    assert!(garbled.contains("line 2, at `state-dir`: it is not UTF-8"), "{garbled}");
    let notepad: Vec<u8> = "\u{feff}attribution.rule = 'time'\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(load(&notepad), Ok(Policy::Time));
    assert!(load(&notepad[2..]).unwrap_err().contains("save it as UTF-8"));
}

#[test]
fn the_state_dir_is_found_in_a_bad_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "[service\n# state-dir = \"/old\"\nstate_dir = \"/srv/ratio\" # fast disk\n").unwrap();
    assert_eq!(Config::state_dir(file.path()).unwrap(), Path::new("/srv/ratio"));
}

#[test]
fn slurm_conf_is_read_with_includes_and_node_defaults() {
    let folder = tempfile::tempdir().unwrap();
    let main = "clustername=Big # name\nSlurmctldHost=ctl(10.0.0.1)\nSlurmctldHost=spare\n\
                AuthInfo=ttl=9,socket=/m/s\nPrologFlags = X11,\\\ncontain\ninclude %c.nodes\n";
    let nodes = "NodeName=DEFAULT ThreadsPerCore=2 Port=1\nNodeName=a[1-2] CPUs=8\n\
                 NodeName=b Sockets=2 CoresPerSocket=16 CoreSpecCount=2\nNodeName=c\n";
    fs::write(folder.path().join("slurm.conf"), main).unwrap();
    fs::write(folder.path().join("big.nodes"), nodes).unwrap();
    let conf = SlurmConf::load(&folder.path().join("slurm.conf")).unwrap();
    assert_eq!((conf.controller(), conf.munge_socket(), conf.get("Port")), ("10.0.0.1", Some("/m/s".into()), None));
    assert!(conf.has("PrologFlags", "Contain"));
    assert_eq!(["a2", "b", "c", "d"].map(|node| conf.node_cores(node)), [Some(4), Some(30), None, None]);
}

#[test]
fn a_file_that_includes_itself_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("slurm.conf");
    fs::write(&path, "Include slurm.conf").unwrap();
    assert!(SlurmConf::load(&path).unwrap_err().to_string().contains("loop"));
}

#[test]
fn a_nested_include_starts_where_that_release_of_slurm_starts_it() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("parts")).unwrap();
    for (name, text) in [
        ("slurm.conf", "Include parts/outer.conf"),
        ("parts/outer.conf", "Include inner.conf"),
        ("parts/inner.conf", "ClusterName=nested"),
        ("inner.conf", "ClusterName=top"),
    ] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let cluster = |release| SlurmConf::load_as(&folder.path().join("slurm.conf"), release).unwrap().cluster();
    assert_eq!([Release::new(22, 5, 11), Release::new(23, 2, 0)].map(cluster), ["nested", "top"]);
}

#[test]
fn every_bad_key_is_listed_once() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines_at_fault = |text: &str| {
        fs::write(&file, text).unwrap();
        let line = |fault| if let ConfigError::Invalid { line, .. } = fault { line } else { panic!("{fault}") };
        Config::faults(file.path()).into_iter().map(line).collect::<Vec<_>>()
    };
    let text = "[service]\nadress = 'a:1'\nsweep-seconds = 0\n[advice]\nexclude = [\n1,\n2]\n[nonsense]\na = 1\n\
                [[node]]\nnames = 'a['\n[[node]]\nnames = 'b'\nmodel.core-watts = -3\nspool = { max = 1 }\n\
                [[tags.rule]]\naccount = 'a'\n";
    assert_eq!(lines_at_fault(text), [2, 3, 6, 8, 11, 14, 15, 16]);
    assert_eq!(lines_at_fault("a = 1\n[record\nb = 2"), [2]);
    assert_eq!(lines_at_fault("[record]"), [0; 0]);
}
