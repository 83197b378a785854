//! The NIO library and `brisa nio`.

use brisa::nio::{NioFile, Repository};

use crate::support::*;

#[track_caller]
fn nio(folder: &Folder, command: &str, status: i32) -> Finished {
    let finished = folder.brisa(&Vec::from_iter(["nio"].into_iter().chain(command.split(' '))));
    assert_eq!(finished.status, status, "{command}: {}", finished.stderr);
    finished
}

/// `pairs.Nid`, whose third integer and second float are NA.
fn pairs() -> Folder {
    let rows = [(1, 2.5), (-4, f64::NAN), (i32::MIN, 1e10), (9, -0.5)];
    let bytes =
        rows.map(|(count, price)| [&count.to_ne_bytes()[..], &price.to_ne_bytes()].concat());
    let folder = Folder::new();
    folder.write("pairs.Nid", bytes.concat());
    folder
}

#[test]
fn a_mapped_file_lends_typed_rows_and_columns() {
    let folder = pairs();
    let file = NioFile::open(folder.path("pairs.Nid")).unwrap();
    assert_eq!(file.rows::<(i32, f64)>().unwrap().next_back(), Some((9, -0.5)));
    let counts = file.column::<Option<i32>>(0).unwrap();
    assert!(counts.iter().eq([Some(1), Some(-4), None, Some(9)]));
    assert_eq!(file.column::<Option<f64>>(1).unwrap().get(1), Some(None));
    assert!(file.column::<f32>(1).is_err() && file.as_slice::<i32>().is_err());
}

#[test]
fn the_tools_print_and_sum_up() {
    let folder = pairs();
    std::fs::copy(folder.path("pairs.Nid"), folder.path("bare")).unwrap();
    folder.write(".bare", "# a comment\nid%x%.1f\n");
    let commands = [
        "print --na=NA pairs.Nid",
        "pr bare pairs.Nid%>4d%9.2e",
        "stat pairs.Nid",
        "moments -s n,avg,sdev pairs.Nid",
    ];
    let pages = commands.map(|command| format!("$ {command}\n{}", nio(&folder, command, 0).stdout));
    insta::assert_snapshot!("tools", pages.concat());
}

#[test]
fn rip_zip_cut_and_tails_move_whole_cells() {
    let folder = Folder::new();
    folder.write("rows.NC2CC", "aBBcdEEfgHHi");
    nio(&folder, "rip -i rows.NC2CC x.NC.gz y z", 2);
    nio(&folder, "rip -i rows.NC2CC x y z", 0);
    let cases = [
        ("zip x.NC y.N2C z.NC", "aBBcdEEfgHHi"),
        ("cut --pass 1: rows.NC2CC", "BBcEEfHHi"),
        ("cut --drop 1 rows.NC2CC", "acdfgi"),
        ("tails -h 2 -t 2 x.NC", "adg"),
        ("tails -h 2 -t 2 --repeat x.NC", "addg"),
        ("tails -h 1 -t 1 --compl y.N2C", "EE"),
    ];
    for (command, want) in cases {
        assert_eq!(nio(&folder, command, 0).stdout, want, "{command}");
    }
}

#[test]
fn an_inferred_schema_loads_csv_with_no_loss() {
    let folder = Folder::new();
    folder.write("in.csv", "id,price,zip\n9007199254740993,0.1,08123\n-1,,\"a,b\"\n2,7,08123\n");
    nio(&folder, "inferT in.csv", 0);
    nio(&folder, "fromSV -s in.csv.sc in.csv", 0);
    let open = |stem: &str| {
        let name = folder.names().into_iter().find(|name| name.starts_with(stem)).unwrap();
        NioFile::open(folder.path(&name)).unwrap()
    };
    assert_eq!(open("id.N").as_slice::<i64>().unwrap(), [9007199254740993, -1, 2]);
    assert!(open("price.N").column::<Option<f64>>(0).unwrap().iter().eq([
        Some(0.1),
        None,
        Some(7.0)
    ]));
}

#[test]
fn from_sv_appends_stores_each_string_once_and_names_bad_cells() {
    let folder = Folder::new();
    folder.write("s", "--nHeader=1\nn S h\n_\ncity i x @cities.Dn\n");
    folder.write("in.csv", "n,skip,city\nff,0,Oslo\nzz,0,\"Rio, BR\"\n1\n10,0,Oslo\n");
    for _ in 0..2 {
        let stderr = nio(&folder, "fromSV -s s in.csv", 3).stderr;
        assert!(stderr.contains("in.csv:3") && stderr.contains("in.csv:4"), "{stderr}");
    }
    folder.write("other.csv", "city,skip,n\nRome,0,1\n");
    assert!(nio(&folder, "fromSV -s s in.csv other.csv", 1).stderr.contains("its header differs"));
    assert_eq!(folder.read("cities.Dn"), "Oslo\nRio, BR\n");
    assert_eq!(Repository::open(folder.path("cities.Dn")).unwrap().get(5).unwrap(), b"Rio, BR");
    let printed = nio(&folder, "print n.NS city.Ni@cities.Dn%s", 0).stdout;
    assert_eq!(printed, "255\tOslo\n\tRio, BR\n16\tOslo\n".repeat(2));
}

#[test]
fn a_partial_last_row_is_reported() {
    let folder = Folder::new();
    folder.write("cut.Ns", [1, 1, 2]);
    let printed = nio(&folder, "print cut.Ns", 3);
    assert!(printed.stdout == "257\n" && printed.stderr.contains("cut.Ns"), "{}", printed.stderr);
    folder.chain("path = 'cut.Ns', columns = ['n']", &[], "path = '-'");
    assert_eq!(folder.run(3).stdout, "{\"n\":257}\n");
    folder.expect_dead_letters(&[(2, "partial")]);
}
