# No hook is passed file names: an op's forms and its kernel may be in files that did not change.
# Each always runs, since pre-commit matches no file for a commit that only deletes some. `files` is
# for those who turn that off. The lint hooks are verbose, or a passing one would hide its warnings.
- id: opgen-lint
  name: opgen lint
  description: Check operator schemas by reading them and by running their kernels.
  entry: opgen lint
  language: python
  pass_filenames: false
  always_run: true
  verbose: true
  files: (?i)(\.(ya?ml|py|c(c|pp|xx|\+\+|uh?)|h(h|pp|xx|ip)?|i(n[cl]|pp)|m(m|uh?)|sycl)|(^|/)pyproject\.toml)$
- id: opgen-static
  name: opgen lint --static
  description: Check the operator schemas in YAML, C++ and Python files. Imports and runs nothing.
  entry: opgen lint --static
  args: [.]
  language: python
  pass_filenames: false
  always_run: true
  verbose: true
  files: (?i)(\.(ya?ml|py|c(c|pp|xx|\+\+|uh?)|h(h|pp|xx|ip)?|i(n[cl]|pp)|m(m|uh?)|sycl)|(^|/)pyproject\.toml)$
- id: opgen-generate
  name: opgen generate
  description: Bring generated/ up to date, and write the missing stubs in kernels/.
  entry: opgen generate
  language: python
  pass_filenames: false
  always_run: true
  files: (?i)(\.(ya?ml|py)|(^|/)pyproject\.toml)$
