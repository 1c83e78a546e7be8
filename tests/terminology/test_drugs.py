"""Which drug a product is, by any hospital's codes and spelling."""

import csv

import pytest

from app.terminology.catalog import DRUGS
from app.terminology.concepts import ATC, RXNORM
from app.terminology.drug_names import folded
from app.terminology.lookup import Terminology

TERMINOLOGY = Terminology()


def identify(*names, codings=()):
    return TERMINOLOGY.identify_drug(codings, names)


def systemic(*names, codings=()):
    match = identify(*names, codings=codings)
    return match.drug.name if match.drug and not match.local else None


NAMES = {
    "norepinephrine": "Noradrenaline (Norepinefrine)|NORADRENALINA 8 mg|Noradrenalinperfusor|noradrénaline"
    "|Norepinephrine (hold beta blocker)"
    "|Noradrenaliini|Arterenol|NOREPINEPH 4MG/250|nor-epinephrine|NOREPInephrine 4 mg/250 mL NS",
    "epinephrine": "Adrenalina|Suprarenin|EPINEPHrine 8 MG in 250 mL NS",
    "phenylephrine": "Fenylefrine|fenilefrina|Phényléphrine",
    "vasopressin": "Empressin|argipressine|vasopresina",
    "terlipressin": "Terlipressine|Glypressin 1 mg",
    "dobutamine": "Dobutamin|dobutamina",
    "ceftriaxone": (
        "Ceftriaxon|Keftriaksoni|ceftriaxona|CEFTRIAX 1G|ceftriaxone 1 g in lidocaine 1%|Ceftriaxone for ear infection"
    ),
    "vancomycin": "Vankomycin|vancomicina|Vancomycinhydrochlorid|VANC IVPB|vancomycine",
    "gentamicin": "Gentamicin 400 mg, trough level before next dose|gentamicin IV then flush",
    "metaraminol": "Metaraminol infusion if MAP drops",
    "ciprofloxacin": "Siprofloksasiini|ciprofloxacino|Ciprofloxacine",
    "piperacillin-tazobactam": (
        "Piperacillin/Tazobactam|pipéracilline + tazobactam|PIP-TAZO|Tazocin|Piperacilina/tazob. tazo"
    ),
    "piperacillin": "Piperacillin 4 g",
    "amoxicillin-clavulanate": "Amoxicilline/clavulaanzuur|co-amoxiclav",
    "polymyxin": "polymyxin B in sodium chloride 0.9%|Polimixina B",
    "trimethoprim-sulfamethoxazole": "Co-trimoxazol|Sulfameth/Trimethoprim DS",
    "cefazolin": "ceFAZolin|cephazolin|Cefazolina",
    "sedative": "propofol with lidocaine",
    "crystalloid": (
        "NS|NSS (ml/hr)|LR 1,000 mL|.9NS|NaCl 0,9 %|Ringer-Acetat|D5LR|Dextrose 5% in normal saline|Sterofundin ISO"
    ),
    "colloid": "Albumin 5% in sodium chloride|Gelofusine",
}


@pytest.mark.parametrize(("name", "drug"), [(name, drug) for drug, names in NAMES.items() for name in names.split("|")])
def test_a_drug_is_known_however_it_is_spelt(name, drug):
    assert systemic(name) == drug


@pytest.mark.parametrize(
    "name",
    [
        "Lidocaine 1% with epinephrine",
        "Gentamicin Augentropfen",
        "neomycin-polymyxin B irrigant",
        "phenylephrine 10 mg tablet",
        "Vancomycin trough level",
        "silver sulfadiazine",
        "Normal saline flush",
        "D5 1/2 NS",
        "NaCl 3%",
        "saline 0,45%",
        "Saline 30%",
        "Heparin in NS",
        "MAGNESIUM SULF 2 G/50 ML NS",
        "Zorbex in sodium chloride 0.9%",
        "penicillamine",
        "Bleomycin",
        "Desmopressin",
        "Lopressor",
        "Nitroglycerin",
        "Phenytoin",
        "Colchicine",
        "Adrenal extract",
        "D5W",
        "Angiotensin II Receptor Blockers (ARBs)",
        "Serotonin-Norepinephrine Reuptake Inhibitors",
        "Norepinephrine and Dopamine Reuptake Inhibitors",
        "Non-ergot Dopamine Agonist",
        "Ferrous sulfate|Phospho-Soda|Fluzone",
    ],
)
def test_what_only_looks_like_one_is_no_drug_and_raises_no_doubt(name):
    assert (systemic(name), identify(name).might_be) == (None, ())


@pytest.mark.parametrize(
    ("system", "code", "drug"),
    [
        (RXNORM, "1659149", "piperacillin-tazobactam"),
        (RXNORM, "373467", "piperacillin"),
        (RXNORM, "242969", "norepinephrine"),
        ("urn:oid:2.16.840.1.113883.6.88", "1807639", "crystalloid"),
        (RXNORM, "310149", None),  # erythromycin eye ointment
        (ATC, "J01DH02", "meropenem"),
        ("http://fhir.de/CodeSystem/bfarm/atc", "J01DI54", "antibiotic"),
        (ATC, "J01XE01", "nitrofurantoin"),
        (ATC, "H01BA04", "terlipressin"),
    ],
)
def test_a_code_alone_is_enough(system, code, drug):
    assert systemic(codings=[(system, code)]) == drug


def test_codes_and_names_are_read_together():
    assert systemic("Meropenem", codings=[(RXNORM, "999999999")]) == "meropenem"
    assert systemic("Polymyxin B", codings=[(RXNORM, "1807639")]) == "polymyxin"
    assert systemic("Ceftobiprol", codings=[(ATC, "J01DI01")]) == "ceftobiprole"
    assert systemic("Gentamicin", codings=[(ATC, "S01AA11")]) is None
    assert identify("Vancomycin", codings=[(ATC, "A07AA09")]).oral
    assert identify(codings=[(ATC, "N02BE01")]).irrelevant


@pytest.mark.parametrize(
    ("name", "might_be"),
    [
        ("Zorbapenem in NaCl 0.9%", ("antibiotic",)),
        ("Cefluprenam", ("antibiotic",)),
        ("Meropnem", ("antibiotic",)),
        ("Norepinehprine", ("vasopressor",)),
        ("Selepressin", ("vasopressor",)),
        ("LEVO gtt", ("vasopressor",)),
        ("Non-formulary medication 123", ("antibiotic", "vasopressor")),
        ("Норадреналин", ("antibiotic", "vasopressor")),
        ("", ("antibiotic", "vasopressor")),
    ],
)
def test_a_guess_never_sets_the_drug(name, might_be):
    match = identify(name)
    assert (match.drug, match.might_be) == (None, might_be)


def test_no_two_drugs_share_a_spelling():
    spellings = [folded(name) for drug in DRUGS.values() for name in drug.spellings]
    assert len(spellings) == len(set(spellings))


def test_a_site_ignores_a_code_that_only_looks_like_a_drug(tmp_path):
    overlay = tmp_path / "site.toml"
    overlay.write_text('[codes."urn:site"]\nignore = ["7"]\n[names]\ncrystalloid = ["house mix 2%"]\n')
    site = Terminology([str(overlay)])
    assert site.identify_drug([("urn:site", "7")], ["Zorbamycin"]).irrelevant
    assert site.drug_named("House mix 2% 500 mL").name == "crystalloid"


def rows(shared_data, name):
    with (shared_data / "terminology" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_every_drug_that_counts_for_sep_1_or_the_cdc_is_known(shared_data):
    listed = [
        row for row in rows(shared_data, "antimicrobials.csv") if row["clif_cms_qualifying"] or row["cdc_ase_routes"]
    ]
    assert len(listed) > 120
    assert [row["name"] for row in listed if not systemic(row["name"])] == []


def test_every_injected_antibacterial_product_is_known_by_its_code(shared_data):
    products = [
        row for row in rows(shared_data, "rxnorm.csv") if (row["class"], row["route"]) == ("antibacterial", "injection")
    ]
    matches = [identify(codings=[(RXNORM, row["rxcui"])]) for row in products]
    assert sum(match.drug is not None for match in matches) > 0.97 * len(products)
    assert not any(match.irrelevant or match.local for match in matches)
