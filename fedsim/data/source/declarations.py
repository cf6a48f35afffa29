"""The tree-sitter queries with which `renaming` finds what a file declares.

A query captures:

- @function and @variable: a name that may be renamed.
- @keep: a name that code elsewhere, or the language, may depend on. No name that is spelt like
  it is renamed.
- @scope: a whole function.
- @name and @member, in Python only: every identifier, and those that follow a dot. In the other
  languages, the lexer finds these.
"""

_C = """
(function_definition) @scope
(function_definition declarator: [
  (function_declarator declarator: (identifier) @function)
  (pointer_declarator (function_declarator declarator: (identifier) @function))])
(declaration declarator: (identifier) @variable)
(parameter_declaration declarator: (identifier) @variable)
(init_declarator declarator: (identifier) @variable)
(pointer_declarator declarator: (identifier) @variable)
(array_declarator declarator: (identifier) @variable)
(type_identifier) @keep
(field_declaration declarator: (field_identifier) @keep)
(array_declarator declarator: (field_identifier) @keep)
(pointer_declarator declarator: (field_identifier) @keep)
(preproc_def name: (identifier) @keep)
(preproc_function_def name: (identifier) @keep)
"""

_GLSL = _C + "(qualifier . (identifier) @keep)"

_SOLIDITY = """
[(function_definition) (constructor_definition) (modifier_definition)
 (event_definition) (error_declaration)] @scope
[(event_parameter name: (identifier) @variable) (error_parameter name: (identifier) @variable)]
(function_definition name: (identifier) @function)
(function_definition name: (identifier) @keep (override_specifier))
(parameter name: (identifier) @variable)
(variable_declaration name: (identifier) @variable)
(state_variable_declaration name: (identifier) @variable)
(state_variable_declaration (override_specifier) name: (identifier) @keep)
(yul_variable_declaration left: (yul_identifier) @variable)
(member_expression property: (identifier) @keep)
(call_struct_argument name: (identifier) @keep)
(struct_field_assignment name: (identifier) @keep)
(struct_member name: (identifier) @keep)
(import_directive (identifier) @keep)
"""

_PYTHON = """
(identifier) @name
(attribute attribute: (identifier) @member)
(function_definition name: (identifier) @function) @scope
[(parameters (identifier) @variable) (lambda_parameters (identifier) @variable)]
[(typed_parameter . (identifier) @variable) (as_pattern_target (identifier) @variable)]
[(default_parameter name: (identifier) @variable)
 (typed_default_parameter name: (identifier) @variable)]
[(list_splat_pattern (identifier) @variable) (dictionary_splat_pattern (identifier) @variable)]
[(pattern_list (identifier) @variable) (tuple_pattern (identifier) @variable)]
[(assignment left: (identifier) @variable) (named_expression name: (identifier) @variable)]
[(for_statement left: (identifier) @variable) (for_in_clause left: (identifier) @variable)]
[(global_statement (identifier) @keep) (keyword_argument name: (identifier) @keep)]
[(dotted_name (identifier) @keep) (aliased_import alias: (identifier) @keep)]
(assignment left: (_) @list right: (_ (string (string_content) @keep)) (#eq? @list "__all__"))
(class_definition name: (identifier) @keep)
(class_definition body: (block [
  (function_definition name: (identifier) @keep)
  (decorated_definition (function_definition name: (identifier) @keep))
  (expression_statement (assignment left: [(identifier) @keep (_ (identifier) @keep)]))]))
"""

QUERIES = {"opencl": _C, "glsl": _GLSL, "solidity": _SOLIDITY, "python": _PYTHON}
