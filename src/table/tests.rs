use std::io::Cursor;

use super::*;

const COLUMNS: [Column; 3] = [Column::required("app"), Column::required("energy_j").unit("J"), Column::optional("end")];

fn read(bytes: impl Into<Vec<u8>>) -> Result<Vec<(String, f64)>, String> {
    let read = || {
        let mut table = Table::new(Input::new("t.csv", Cursor::new(bytes.into()))?, &COLUMNS)?;
        let mut rows = Vec::new();
        while let Some(row) = table.next_row()? {
            rows.push((row.text("app").into(), row.required_number("energy_j")?));
        }
        Ok(rows)
    };
    read().map_err(|error: InputError| error.to_string())
}

#[test]
fn saved_forms_read_like_the_clean_one() {
    let clean = "app,energy_j\n\"zoë, \"\"b\"\"\",1234.5\nx,2400\n";
    let expected = Ok(vec![("zoë, \"b\"".to_owned(), 1234.5), ("x".to_owned(), 2400.0)]);
    let forms: [Vec<u8>; 9] = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', "\r").replace('ë', "e\u{308}").into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        clean.chars().map(|c| c as u8).collect(),
        "sep=;\nRuns, March\n\nEnergy (J);App;\nJ;;\n1.234,5;zoë, \"b\";\n;;\n2.400;x;\n".into(),
        "```\napp\tenergy_j\tnote\nzoë, \"b\"\t1,234.5 J\t\nx\t2,400\t\n```\n".into(),
        "app, energy_j, end\n \"zoë, \"\"b\"\"\", 1234.5,\napp,energy_j,end\nx, ２４００,".into(),
    ];
    for form in forms {
        assert_eq!(read(form.clone()), expected, "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn each_line_is_read_in_its_own_encoding() {
    let mut bytes = format!("app,energy_j\n{}李雷,1\n", "x,1\n".repeat(20_000)).into_bytes();
    bytes.extend(b"\x8akoda,2\n\x9cuvre \x80,1\xa0234\nJ\xfcrgen Gro\xdf,4\n");
    let expected = [("李雷", 1.0), ("Škoda", 2.0), ("œuvre €", 1234.0), ("Jürgen Groß", 4.0)];
    assert_eq!(read(bytes).unwrap()[20_000..], expected.map(|(app, joules)| (app.to_owned(), joules)));
}

#[test]
fn no_name_in_windows_1252_is_garbled_or_swallows_a_delimiter() {
    for name in ["m²", "25°", "µJ", "10µs", "5µm²", "«x»", "©x", "²³", "Müller °°"] {
        let latin: Vec<_> = format!("note|app|energy_j\n{name}|{name}|7\n").chars().map(|c| c as u8).collect();
        assert_eq!(read(latin), Ok(vec![(name.to_owned(), 7.0)]));
    }
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (text, message) in [
        ("", "t.csv: it is empty"),
        ("app,joules\nx,1", "t.csv: the header on line 1 lacks the column energy_j"),
        ("app,energy_j,App\n", "t.csv: the header has the column app twice"),
        ("app,energy_j\n\"a\nb\",1\nx,lots", "t.csv, line 4: energy_j \"lots\" is not a number"),
        ("app,energy_j\r\nx,1,5\r\n", "t.csv, line 2: the row has 3 cells, and the header 2"),
        ("app,energy_j\nx,kWh\n", "t.csv, line 2: energy_j \"kWh\" is not a number"),
        ("app;energy_j\nx;1.234\n", "may have thousands or decimals"),
        ("app,energy_j\n\"x,1\ny,2\n", "t.csv: a quote on line 2 is never closed"),
        ("```json\n{\n", "t.csv: there is text before the JSON on line 2"),
        ("\x7fELF\x02\x01\x01\0\0\x03", "t.csv: it is not text"),
        ("a\0p\0p\0", "UTF-16 without a byte-order mark"),
        ("PK\x03\x04", "save it as CSV"),
    ] {
        let error = read(text).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn an_endless_line_is_refused() {
    let endless = Input::new("t.csv", std::io::repeat(b'x')).unwrap();
    assert!(Table::new(endless, &COLUMNS).err().unwrap().to_string().contains("line 1 is longer than"));
}
