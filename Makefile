# Each target makes its own environment under build/. Only Python 3.14 and make are needed.
PYTHON ?= python$(shell cat .python-version)

.PHONY: demo reproduce test test-long lint bench

demo: build/demo/installed
	build/demo/bin/ratesweep run lingam_local estimators=[sobolev] target.precision=0.2 store=results/lingam_demo.zarr
	build/demo/bin/ratesweep run rgg trials=6 store=results/rgg_demo.zarr

PAPERS = lingam_local lingam_equal lingam_phase lingam_rules lingam_decay \
	rgg_rate rgg_complexity rgg_rank quadratic

# Each preset's store and report go to results/, and then the tables of docs/findings.md are printed.
reproduce: build/demo/installed
	for preset in $(PAPERS); do \
		build/demo/bin/ratesweep run $$preset && \
		build/demo/bin/ratesweep report results/$$preset.zarr -o results/$$preset.html || exit; \
	done
	build/demo/bin/python docs/findings.py results

# The tests start many processes, and each would compile the source again if it may not be cached.
test: MARKS = not long
test-long: MARKS = long
test test-long: build/test/installed
	build/test/bin/python -m compileall -q analysis conf sweeps tasks
	OPENBLAS_NUM_THREADS=1 build/test/bin/python -m pytest --numprocesses 2 --dist loadfile -m '$(MARKS)'

# mypy does not follow the mapping in pyproject.toml, so it gets the four folders as links.
lint: build/lint/installed
	build/lint/bin/ruff check .
	build/lint/bin/ruff format --check .
	mkdir -p build/typing/ratesweep
	touch build/typing/ratesweep/__init__.py
	for part in analysis conf sweeps tasks; do ln -sfn ../../../$$part build/typing/ratesweep/$$part; done
	cd build/typing && ../lint/bin/mypy --config-file ../../pyproject.toml -p ratesweep

# Peers are installed here and nowhere else. Two pin old libraries, which have no build for this Python,
# and get environments of their own.
PEER_PYTHON ?= python3.12
bench: build/bench/installed build/lingam/peer build/graspologic/peer
	build/bench/bin/python -m pip install --quiet scikit-learn xyzpy 'ray[default,tune]'
	LINGAM_PYTHON=build/lingam/bin/python GRASPOLOGIC_PYTHON=build/graspologic/bin/python \
		build/bench/bin/python tests/benchmarks/run.py $(ONLY)

build/lingam/peer: PEER = lingam==1.13.0 scipy==1.13.1
build/graspologic/peer: PEER = 'graspologic>=3.4,<3.5'
build/%/peer:
	$(PEER_PYTHON) -m venv build/$*
	build/$*/bin/python -m pip install --quiet $(PEER)
	touch $@

build/%/installed: pyproject.toml .python-version
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) is needed: install it, or run make PYTHON=/path/to/it"; exit 1; }
	$(PYTHON) -m venv build/$*
	build/$*/bin/python -m pip install --quiet --editable '.$(if $(filter test lint,$*),[$*])'
	touch $@
