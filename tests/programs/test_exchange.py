"""aiter's configs and tables, and TunableOp's results."""

import csv
import json
import os
import unittest
from pathlib import Path
from typing import Any

from harness import QUICK
from test_hipblaslt_tuning import RocmTest, line

CORPUS = Path(os.environ.get("GEMMSMITH_CORPUS", "")).resolve()
CK = "a8w8_blockscale_1x128x128_256x16x64x256_16x16_16x16_1x1_16x16x1_16x16x1_1x16x1x16_4_1x1_intrawave_v1"
CK_TILE = "a8w8_blockscale_cktile_192x256x128_4x2x1_16x16x128_intrawave_0x1x0_1"
HEADER = "gfx,cu_num,M,N,K,libtype,kernelId,splitK,us,kernelName,tflops,bw,errRatio\n"
TUNED = "a8w8_blockscale_tuned_gemm.csv"


def row(m: int, us: float = 5, kernel: str = CK, split: int = 0, n: int = 7168) -> str:
    return f"gfx950,256,{m},{n},768,ck,8,{split},{us},{kernel},0,0,0.0\n"


def entry(splits: int = 1, block_k: int = 128) -> dict[str, int]:
    return {"BLOCK_SIZE_M": 16, "BLOCK_SIZE_N": 64, "BLOCK_SIZE_K": block_k, "NUM_KSPLIT": splits}


class AiterTest(RocmTest):
    def config(self, path: str, **entries: dict[str, int]) -> str:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        return self.write(path, json.dumps(entries))

    def choices(self, table: str, ms: list[int], *flags: str, n: int = 7168) -> list[dict[str, Any]]:
        self.write("shapes.csv", "M,N,K\n", *(f"{m},{n},768\n" for m in ms))
        return self.report("explain", "shapes.csv", "--table", table, *flags)["problems"]

    def faults(self, table: str | Path) -> list[str]:
        return [
            f"{each['kind']}: {each['cause']}" for each in self.report("explain", "--table", table)["faults"]
        ]


class Configs(AiterTest):
    def test_the_key_for_each_m(self) -> None:
        keys = dict.fromkeys(("any", "M_GEQ_4096", "M_LEQ_128", "M_LEQ_48", "M_LEQ_16"), entry())
        file = self.config("gfx1201-GEMM-A8W8-N=7168-K=768.json", **keys)
        self.assertEqual(
            [(each["solution"], each["is_tuned"]) for each in self.choices(file, [1, 17, 129, 4096])],
            [("M_LEQ_16", True), ("M_LEQ_128", True), ("any", False), ("M_GEQ_4096", True)],
        )
        self.assertIn("does not read this file", self.choices(file, [1], n=64)[0]["note"])
        (fault,) = self.faults(file)
        self.assertIn("dead key: 'M_LEQ_48'", fault)

    def test_the_first_folder_with_a_default_is_the_only_one(self) -> None:
        def where(device: str, n: int = 7168) -> str:
            (choice,) = self.choices("c", [8], "--device", device, n=n)
            return choice["where"] or choice["note"]

        shaped = self.config("c/gemm/gfx950-GEMM-A8W8-N=7168-K=768.json", any=entry())
        self.assertIn("no default", where("mi355x"))
        default = self.config("c/gemm/gfx950-GEMM-A8W8.json", any=entry())
        self.assertEqual((where("mi355x"), where("mi355x", n=64)), (shaped, default))
        self.assertIn("no default", where("mi300x"))
        nested = self.config("c/gfx950/triton/gemm/gemm_a8w8/DEFAULT.json", any=entry())
        self.assertEqual(where("mi355x"), nested)
        self.assertEqual([fault.split(":")[0] for fault in self.faults("c")], ["dead file"] * 2)

    def test_splits_of_k(self) -> None:
        entries = {"M_LEQ_4": entry(4), "M_LEQ_8": entry(3), "any": entry(16)}
        file = self.config("gfx950-GEMM-A8W8_BLOCKSCALE-N=7168-K=768.json", **entries)
        self.assertEqual([fault.split("'")[1] for fault in self.faults(file)], ["M_LEQ_4", "any"])
        file = self.config("gfx950-GEMM-A8W8.json", **entries)
        self.assertEqual([each["k_slices"] for each in self.choices(file, [4, 8, 9])], [3, 3, 3])

    def test_predicted_configs_are_sound_and_replace_nothing_measured(self) -> None:
        self.write("w.csv", "M,N,K\n1,512,7168\n9,512,7168\n1,256,896\n")
        export = (
            "export",
            "w.csv",
            "--dtype",
            "fp8_block",
            "--format",
            "aiter-json",
            "--device",
            "mi300x",
            "-o",
        )
        files = [each["path"] for each in self.report(*export, "new")["files"]]
        self.assertEqual(
            (len(files), files[0]), (3, "new/gfx942/triton/gemm/gemm_a8w8_blockscale/DEFAULT.json")
        )
        self.assertEqual(self.faults("new"), [])
        config = json.loads(self.read(files[1]))
        self.assertIn("never measured", config.pop("_note"))
        few, many = next(iter(config.values())), config["any"]
        self.assertTrue(few["BLOCK_SIZE_M"] < many["BLOCK_SIZE_M"] and few["NUM_KSPLIT"] > many["NUM_KSPLIT"])

        self.config("old/gemm/gfx942-GEMM-A8W8_BLOCKSCALE.json", any=entry())
        self.config("old/gemm/gfx942-GEMM-A8W8_BLOCKSCALE-N=256-K=896.json", any=entry())
        written = [each["path"] for each in self.report(*export, "old")["files"]]
        self.assertEqual(written, ["old/gemm/gfx942-GEMM-A8W8_BLOCKSCALE-N=512-K=7168.json"])
        self.assertIn("would hide it", self.gemmsmith(*export, "old", "--layout", "nested", status=2).stderr)


class Tables(AiterTest):
    def test_m_is_padded_finely_and_then_coarsely(self) -> None:
        self.write(TUNED, HEADER, *(row(m) for m in (1, 4, 16, 288, 2048, 8192)))
        found = [each["row_m"] for each in self.choices(TUNED, [1, 3, 17, 257, 1025, 9000])]
        self.assertEqual(found, [1, 16, None, 288, 2048, 8192])
        self.assertIsNone(self.choices(TUNED, [1], "--device", "mi300x")[0]["row_m"])

    def test_kernel_names_and_faults(self) -> None:
        self.write(TUNED, HEADER, row(1, split=1), row(2, kernel=CK_TILE), row(3, kernel=CK_TILE + "_aqrm"))
        self.assertEqual(
            [
                (each["tile"], each["k_slices"], each["note"].split(" ")[0])
                for each in self.choices(TUNED, [1, 2, 3])
            ],
            [("16x64x256", 2, ""), ("192x256x128", 1, "transposes"), ("192x256x128", 1, "reads")],
        )
        self.assertEqual(self.faults(TUNED), [])
        self.write("more.csv", HEADER, row(1, us=4), row(5, split=2), row(6, us=-1))
        kinds = [fault.split(":")[0] for fault in self.faults(f"{TUNED}:more.csv")]
        self.assertEqual(sorted(kinds), ["broken scale block", "duplicate", "failed run"])
        self.gemmsmith("export", TUNED, "more.csv", "--format", "aiter-csv", "-o", "all.csv")
        self.assertEqual([each["us"] for each in self.rows("all.csv")], ["4", "5", "5", "5", "-1"])

    def test_a_wrong_kernel_loses_however_fast_it_is(self) -> None:
        self.write(TUNED, HEADER, row(1, us=2).replace(",0.0\n", ",0.4\n"), row(1), row(1, us=3, split=2))
        self.gemmsmith("export", TUNED, "--format", "aiter-csv", "-o", "all.csv")
        self.assertEqual(self.read("all.csv"), HEADER + row(1))

    def test_a_spreadsheets_copy_is_written_as_aiter_reads_it(self) -> None:
        saved = "\ufeffWinners\r\n" + HEADER.upper().replace("KERNELNAME", "Kernel Name") + row(1)
        self.write("T.CSV", saved.replace(",", ";"))
        self.gemmsmith("export", "T.CSV", "--format", "aiter-csv", "-o", TUNED)
        self.assertEqual(self.read(TUNED), HEADER + row(1))
        self.write(TUNED, HEADER, row(1), row(2).replace(",768,", ",many,"))
        self.assertIn(f"{TUNED}:3: K is 'many'", self.gemmsmith("analyze", TUNED, status=2).stderr)

    def test_the_untuned_list_and_its_result(self) -> None:
        self.write("w.csv", "M,N,K,count\n3,7168,768,900\n64,7168,768,1\n1,512,768,500\n")
        self.write(TUNED, HEADER, row(16, us=8))
        self.gemmsmith("export", "w.csv", "--format", "aiter-untuned", "--table", TUNED, "-o", "todo")
        self.assertEqual(
            self.read("todo/a8w8_blockscale_untuned_gemm.csv"), "M,N,K\n1,512,768\n64,7168,768\n"
        )
        self.gemmsmith(
            "export",
            "w.csv",
            "--format",
            "aiter-untuned",
            "--dtype",
            "fp8_rowwise",
            "--device",
            "mi300x",
            "-o",
            "fp8.csv",
        )
        self.assertEqual(
            self.read("fp8.csv").split()[:2], ["M,N,K,q_dtype_w", "3,7168,768,torch.float8_e4m3fnuz"]
        )

        self.write("new.csv", HEADER, row(16, us=4), row(64, us=6))
        report = self.report("analyze", "new.csv", "--workload", "w.csv", "--baseline", TUNED)
        self.assertEqual((report["speedup"], report["covered"]), (2, 901))
        self.assertEqual([each["calls"] for each in report["left_out"]], [501])
        self.assertEqual([each["tuned_us"] for each in report["problems"]], [4, 6, None])


class TunableOp(RocmTest):
    def validators(
        self, library: str = "100200-abc123", arch: str = "gfx942:sramecc+:xnack-", torch: str = "2.9.1"
    ) -> str:
        rows = {"GCN_ARCH_NAME": arch, "HIPBLASLT_VERSION": library, "PT_VERSION": torch}
        return self.write("theirs.csv", *(f"Validator,{key},{value}\n" for key, value in rows.items()))

    def test_rows_have_the_form_of_their_pytorch(self) -> None:
        self.write("in.log", line(8))
        self.tune("")
        export = ("export", "out", "--format", "tunableop", "-o", "results.csv")
        old, new = ",tn_96_8_32,Gemm_Hipblaslt_TN_12,", ",tn_96_8_32_ld_32_32_96,Gemm_Hipblaslt_12,"
        for torch, form in (("2.4.0", old), ("2.5.1", old), ("2.6.0", old), ("2.7.0", new), ("2.10.0", new)):
            (self.folder / "results.csv").unlink(missing_ok=True)
            self.gemmsmith(*export, "--validators", self.validators(torch=torch))
            self.assertIn(form, self.read("results.csv"))
        self.assertIn("--validators is required", self.gemmsmith(*export, status=2).stderr)

    def test_winners_go_only_to_the_library_that_owns_them(self) -> None:
        self.write(
            "in.log",
            line(8),
            line(9, "--bias_vector", trans="N"),
            line(4, "--scaleA 2 --scaleB 2", inputs="f8_r"),
        )
        self.tune("")
        export = ("--format", "tunableop", "-o", "results.csv")
        self.gemmsmith("export", "out/table.json", *export, "--validators", self.validators())
        self.assertEqual(
            self.read("results.csv"),
            self.read("theirs.csv") + "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_BFloat16_TN,"
            "tn_96_4_32_ld_32_32_96_rw_1_bias_None,Gemm_Hipblaslt_12,0.08\n"
            "GemmAndBiasTunableOp_BFloat16_NN,nn_96_9_32_ld_96_32_96,Gemm_Hipblaslt_12,0.08\n"
            "GemmTunableOp_BFloat16_TN,tn_96_8_32_ld_32_32_96,Gemm_Hipblaslt_12,0.08\n",
        )
        for other in ({"library": "100200-def456"}, {"arch": "gfx950"}):
            refusal = self.gemmsmith(
                "export", "out", *export, "--validators", self.validators(**other), status=2
            )
            self.assertRegex(refusal.stderr, "def456|gfx950")

        self.gemmsmith("tune", "--input_file", "in.log", "-o", "own", *QUICK)
        self.assertIn(
            "own kernels",
            self.gemmsmith("export", "own", *export, "--validators", self.validators(), status=2).stderr,
        )
        self.gemmsmith("export", "own/table.json", "--format", "aiter-csv", "-o", "x.csv", status=2)
        for tuned in ("own", "own/table.json"):
            self.assertEqual(
                self.report("export", tuned, "--format", "aiter-untuned", "-o", "x")["shapes"], 3
            )


@unittest.skipUnless(os.environ.get("GEMMSMITH_CORPUS"), "GEMMSMITH_CORPUS is not set")
class Corpus(AiterTest):
    def test_every_config_comes_back_through_the_other_layout(self) -> None:
        def contents(root: Path) -> dict[Path, Any]:
            return {
                each.relative_to(root): json.loads(each.read_text(), object_pairs_hook=list)
                for each in root.rglob("*.json")
            }

        shipped = contents(CORPUS / "aiter" / "triton_configs")
        self.gemmsmith("export", CORPUS / "aiter" / "triton_configs", "--format", "aiter-json", "-o", "same")
        self.assertEqual(contents(self.folder / "same"), shipped)
        self.gemmsmith("export", "same", "--format", "aiter-json", "--layout", "nested", "-o", "nested")
        self.gemmsmith("export", "nested", "--format", "aiter-json", "--layout", "flat", "-o", "flat")
        flat = contents(self.folder / "flat")
        self.assertEqual(len(flat), len(shipped))
        self.assertEqual(
            [
                path
                for path, config in shipped.items()
                if path.parts[0] == "gemm" and flat.get(path) != config
            ],
            [],
        )

    def test_every_tuned_row_is_found_and_written_again(self) -> None:
        for table in sorted((CORPUS / "aiter").rglob("*_tuned_*.csv")):
            with self.subTest(table.name), table.open() as file:
                rows = [each for each in csv.DictReader(file, skipinitialspace=True) if each["M"]]
                summary = self.report("export", table, "--format", "aiter-csv", "-o", table.name)
                self.assertEqual(summary["rows"] + summary["left_out"], len(rows))
                written = self.rows(table.name)
                self.assertLessEqual(
                    {tuple(each.values()) for each in written}, {tuple(each.values()) for each in rows}
                )
                found = self.report("analyze", table)["problems"]
                self.assertEqual([each["row_m"] for each in found], [int(each["M"]) for each in written])
