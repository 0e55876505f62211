"""The EC2 and SageMaker launchers. Importing them does not load boto3; the first call to AWS does."""
