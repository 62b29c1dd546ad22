method.generator: fedktl_generator.py:PrincipalDigits
method.server_epochs: 5
