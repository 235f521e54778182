"""A model as a workload, without Python. tests/python/test_configs.py has what needs transformers."""

import json
import math

from harness import GEMMSMITH, SOURCE, ProgramTest

MODELS = SOURCE / "data" / "models"
LAYER = {"kind": "mlp", "n": 96, "k": 64, "split": "outputs"}


class ModelTest(ProgramTest):
    def write(self, name: str, content: dict) -> str:
        (self.folder / name).write_text(json.dumps(content))
        return name

    def without_python(self, *arguments: str, status: int = 0) -> str:
        return self.execute(GEMMSMITH, "shapes", *arguments, status=status, GEMMSMITH_PYTHON="absent").stderr

    def calls(self, model: str, *flags: str) -> list[tuple[int, int, str]]:
        problems = self.report("shapes", MODELS / model, "--tokens", "4", *flags)["problems"]
        return [(each["n"], each["count"], each["details"]) for each in problems]

    def test_the_plugin_makes_four_calls_of_a_dense_layer(self) -> None:
        self.assertEqual(
            self.calls("qwen3-8b.json", "--for", "vllm"),
            [
                (6144, 1, "b_order=packed"),
                (4096, 36, "b_order=packed reads_c=1"),
                (24576, 36, "b_order=packed activation=swiglu norm=1 gain=bf16"),
                (4096, 36, "b_order=packed reads_c=1"),
                (6144, 35, "b_order=packed norm=1 gain=bf16"),
                (151936, 1, "constant_weights=1"),
            ],
        )

    def test_an_all_reduce_keeps_residuals_and_norms_apart(self) -> None:
        calls = self.calls("qwen3-8b.json", "--for", "vllm", "--tp", "2", "--dtype", "int8")
        self.assertFalse([each for each in calls if "reads_c" in each[2] or "norm" in each[2]])
        gated = {"quantize=" in details: count for _, count, details in calls if "swiglu" in details}
        self.assertEqual(gated, {False: 36, True: 0})

    def test_a_named_program_gets_the_sizes_of_vllms_graphs(self) -> None:
        problems = self.report("shapes", MODELS / "qwen3-8b.json", "--for", "cublas")["problems"]
        captured = [1, 2, 4, *range(8, 256, 8), *range(256, 513, 16)]
        self.assertEqual(sorted({each["m"] for each in problems}), [*captured, 1024, 2048, 4096, 8192, 16384])

    def test_a_step_is_the_sum_of_its_products(self) -> None:
        found = self.report(
            "explain", MODELS / "qwen3-8b.json", "--device=mi300x", "--for=cublas", "--tokens=1,2048"
        )
        us = {(each["m"], each["n"], each["k"]): each["predicted_us"] for each in found["problems"]}
        steps = {(each["step"], each["dtype"], each["layers"]): each for each in found["steps"]}
        for step, m in (("decode", 1), ("prefill", 2048)):
            expected = {
                "attention": 36 * (us[m, 6144, 4096] + us[m, 4096, 4096]),
                "mlp": 36 * (us[m, 24576, 4096] + us[m, 4096, 12288]),
                "head": us[1, 151936, 4096],
            }
            for kind, time in (expected | {"all": sum(expected.values())}).items():
                self.assertTrue(
                    math.isclose(steps[step, "as given", kind]["predicted_us"], time, rel_tol=1e-3)
                )
        hopper = self.report("explain", MODELS / "qwen3-8b.json", "--device=h100", "--tokens=1,4096")["steps"]
        self.assertLessEqual(max(each["of_limit"] for each in hopper), 1)
        fp8 = steps["decode", "fp8_block", "all"]
        self.assertGreater(fp8["predicted_speedup"], 1.2)
        self.assertLess(fp8["limit_us"], 0.6 * steps["decode", "bf16", "all"]["limit_us"])
        text = self.gemmsmith("explain", MODELS / "qwen3-30b-a3b.json", "--device=h100", "--tokens=1").stdout
        self.assertRegex(
            text, r"(?s)Predicted times.*decode +1 +experts +48 .*int4_weight.*Nothing was measured"
        )

    def test_what_needs_python_says_so(self) -> None:
        text = json.loads((MODELS / "qwen3-8b.json").read_text())
        said = self.without_python(self.write("gemma.json", text | {"model_type": "gemma"}), status=2)
        self.assertRegex(
            said, "gemma.json: the model_type 'gemma' is read through transformers.*GEMMSMITH_PYTHON"
        )
        said = self.without_python(
            self.write("vl.json", {"text_config": text, "vision_config": {"depth": 2}})
        )
        self.assertIn("towers are not counted", said)
        self.assertIn("as a model on the hub", self.without_python("owner/model-0.6B", status=2))
        self.assertNotIn("hub", self.without_python("logs/server.log", status=2))

    def changed(self, model: str, **changes: object) -> str:
        return self.write("changed.json", json.loads((MODELS / model).read_text()) | changes)

    def types(self, model: str, *flags: str) -> dict[tuple[int, str], int]:
        problems = self.report("shapes", model, "--tokens=4", *flags)["problems"]
        return {(each["n"], each["dtype"]): each["count"] for each in problems}

    def test_what_our_reader_would_get_wrong_goes_to_python(self) -> None:
        fp8 = {"quant_method": "fp8", "ignored_layers": ["re:.*attn.*"]}
        for changes, status, cause in (
            ({"architectures": ["Qwen3MoeModel"]}, 0, "a head over the vocabulary is assumed"),
            ({"quantization_config": fp8}, 2, "the regular expression 're:.*attn.*'"),
            ({"hidden_act": "gelu"}, 2, "hidden_act is not silu"),
            ({"hidden_size": None, "text_config": {"model_type": "llama"}}, 2, "hidden_size is missing, so"),
        ):
            said = self.without_python(self.changed("qwen3-30b-a3b.json", **changes), status=status)
            self.assertIn(cause, said)
            self.assertIn("read through transformers", said)

    def test_every_list_of_excluded_layers_counts(self) -> None:
        fp8 = {
            "quant_method": "fp8",
            "ignore": ["model.layers.0.block_sparse_moe"],
            "ignored_layers": ["o_proj"],
        }
        types = self.types(self.changed("qwen3-30b-a3b.json", model_type="mixtral", quantization_config=fp8))
        self.assertEqual((types[1536, "bf16"], types[1536, "fp8_tensor"], types[2048, "bf16"]), (1, 47, 48))

    def test_experts_of_a_4_bit_checkpoint_keep_wide_tokens(self) -> None:
        self.write("config.json", json.loads((MODELS / "qwen3-30b-a3b.json").read_text()))
        self.write("hf_quant_config.json", {"quantization": {"quant_algo": "NVFP4"}})
        self.assertEqual(self.without_python("."), "")
        types = self.types(".")
        self.assertEqual((types[1536, "nvfp4_weight"], types[5120, "nvfp4"]), (48, 48))

    def test_vllm_runs_an_f32_model_in_bf16(self) -> None:
        model = self.changed("qwen3-8b.json", torch_dtype="float32")
        for flags, expected in {
            "--for=vllm": "bf16",
            "--for=cublas": "bf16",
            "--for=vllm --dtype=f32": "f32",
            "--for=transformers": "f32",
        }.items():
            self.assertEqual({dtype for _, dtype in self.types(model, *flags.split())}, {expected})

    def test_a_token_goes_to_no_more_experts_than_there_are(self) -> None:
        said = self.without_python(self.changed("qwen3-30b-a3b.json", num_experts_per_tok=129), status=2)
        self.assertIn("has 128 experts, but each token is to go to 129", said)

    def test_bad_descriptions_and_flags_are_refused(self) -> None:
        def described(layer: dict, version: int = 1) -> str:
            return self.write(
                "m.json", {"format": "gemmsmith-model", "version": version, "layers": {"up": layer}}
            )

        self.assertEqual(self.report("shapes", described(LAYER), "--tp=2")["problems"][0]["n"], 48)
        for change, message in (
            ({"n": 0}, "n is 0"),
            ({"kind": "x"}, "kind is 'x'"),
            ({"split": "n"}, "split is"),
        ):
            self.assertIn(
                f"m.json: layer 'up': {message}", self.without_python(described(LAYER | change), status=2)
            )
        self.assertIn("version is 2", self.without_python(described(LAYER, 2), status=2))
        for flags, message in {
            "--tp=5": "96 outputs, which --tp 5 does not divide",
            "--ep=2": "the model has no experts",
            "--tp=2 --ep=3": "one must divide the other",
            "--for=optimize --tp=2": "takes no --tp",
            "--for=llama": "--for is 'llama'",
        }.items():
            self.assertIn(message, self.without_python(described(LAYER), *flags.split(), status=2))
        self.assertIn("no input is one", self.without_python(self.write_shapes(1), "--for=vllm", status=2))
